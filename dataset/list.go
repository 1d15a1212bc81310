package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/files"
)

// OpenList reads the items of a manifest, whose labels are optional, or else the events of an event list.
// It is for a caller that takes the items as they are, rather than training on them.
func (r Reader) OpenList(ctx context.Context, path string) (*Dataset, error) {
	r.isLabelOptional = true
	d, err := r.Open(ctx, path)
	if _, mayBeList := errors.AsType[notManifestError](err); !mayBeList {
		return d, err
	}
	list, listErr := (&events.Reader{Columns: r.Columns}).ReadFile(ctx, path)
	if errors.Is(listErr, events.ErrNotList) {
		return nil, err
	} else if listErr != nil {
		return nil, listErr
	}
	d = &Dataset{Warnings: list.Warnings}
	if err := d.addListedEvents(list, r.Where); err != nil {
		return nil, files.WrapError(path, err)
	}
	return d, files.WrapError(path, d.assignGroups(ctx))
}

func (d *Dataset) addListedEvents(list *events.List, where []Condition) error {
	filter, err := newRowFilter(newLabelRow("label"), nil, where)
	if err != nil {
		return err
	}
	paths := map[string]string{}
	for _, r := range list.Recordings {
		paths[r.File] = r.Path
	}
	for _, e := range list.Events {
		if paths[e.File] == "" {
			return fmt.Errorf("its recording %s was not found; keep the two side by side",
				cmp.Or(e.File, "of the same name"))
		}
		if e.File = paths[e.File]; filter.accepts(newLabelRow(e.Label)) {
			if err := d.addItem(newEventItem(e)); err != nil {
				return err
			}
		}
	}
	if len(list.Events) == 0 {
		return errors.New("it lists no events")
	}
	return cmp.Or(filter.validateMatches(len(d.Items)), d.validateClasses())
}
