package dataset

import "slices"

// rejectedColumn is the manifest's column that makes a row a rejection of the class in it.
const rejectedColumn = "not_label"

// selectRejections returns the rejections of a subset: all but those in the recordings that it leaves out.
func (d *Dataset) selectRejections(subset []Item) []Item {
	isLeftOut := map[string]bool{}
	for _, item := range d.Items {
		isLeftOut[item.Path] = true
	}
	for _, item := range subset {
		isLeftOut[item.Path] = false
	}
	return slices.DeleteFunc(slices.Clone(d.Rejections), func(item Item) bool { return isLeftOut[item.Path] })
}
