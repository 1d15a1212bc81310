package dataset_test

import (
	"fmt"

	"github.com/earshot-audio/earshot/dataset"
)

func ExampleDataset_Split() {
	d := &dataset.Dataset{Items: []dataset.Item{
		{Path: "monday.wav", Label: "owl", Start: 10, End: 12},
		{Path: "monday.wav", Label: "fox", Start: 31, End: 33},
		{Path: "friday.wav", Label: "owl", Start: 5, End: 8},
	}}
	split := d.Split(5, 1)
	fmt.Println(split.Method)
	fmt.Println(split.Folds, "cannot validate", split.Unvalidated)
	// Output:
	// 2 stratified folds that keep each recording whole, seed 1
	// [0 0 1] cannot validate [fox]
}
