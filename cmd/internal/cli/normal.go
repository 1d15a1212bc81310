package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/report"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/internal/files"
)

// partialAreaRate is the false-alarm rate up to which DCASE's partial area reaches.
const partialAreaRate = 0.1

func validateNormalFlags(cmd *cobra.Command, isNormal bool, falseAlarmRate float64) error {
	if !isNormal {
		return rejectFlags(cmd, "it requires --normal", "false-alarm-rate")
	}
	if !(falseAlarmRate > 0 && falseAlarmRate <= 0.5) {
		return Usagef("--false-alarm-rate is %g; give a fraction above 0, up to 0.5", falseAlarmRate)
	}
	return rejectFlags(cmd, "a model of normal sound has its own learner and features",
		"events", "base-model", "unlabelled", "learner", "sketch", "preset", "families", "no-everyday")
}

// openNormalDataset takes recordings and directories of them, or one manifest.
func (a *app) openNormalDataset(cmd *cobra.Command, paths []string) (*dataset.Dataset, error) {
	ctx := cmd.Context()
	if len(paths) == 1 && slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(paths[0]))) {
		d, err := a.openDataset(ctx, paths[0], false)
		if err == nil && len(d.Classes()) > 1 {
			return nil, Usagef("%s has the classes %s; select one, as with --where label=normal", paths[0],
				strings.Join(d.Classes(), ", "))
		}
		return d, err
	}
	recordings, err := listRecordings(paths)
	if err := cmp.Or(rejectFlags(cmd, "it requires a manifest", "where", "column"), err); err != nil {
		return nil, err
	}
	var items []dataset.Item
	for _, path := range recordings {
		items = append(items, dataset.Item{Path: files.Absolute(path), Label: earshot.Normal})
	}
	slices.SortFunc(items, func(a, b dataset.Item) int { return strings.Compare(a.Path, b.Path) })
	return dataset.New(ctx, slices.Compact(items))
}

// appendDiagnosis adds the columns of a model of normal sound. For a header, d is nil.
func appendDiagnosis(cells []cell, model *earshot.Model, d *events.Diagnosis) []cell {
	if !model.ScoresNovelty() {
		return cells
	}
	return append(cells, numberCell("novelty", cmp.Or(d, &events.Diagnosis{}).Novelty, 2),
		textCell("causes", d.Summary()))
}

type noveltyRecord struct {
	Area           float64              `json:"auc"`
	PartialArea    float64              `json:"partial_auc"`
	DetectionRate  float64              `json:"detection_rate"`
	FalseAlarmRate float64              `json:"false_alarm_rate"`
	ItemCount      int                  `json:"items"`
	PerClass       []noveltyClassRecord `json:"per_class"`
}

type noveltyClassRecord struct {
	Label         string  `json:"label"`
	ItemCount     int     `json:"items"`
	AbnormalCount int     `json:"abnormal"`
	Area          float64 `json:"auc"` // against the normal items
	PartialArea   float64 `json:"partial_auc"`
}

func (r noveltyClassRecord) cells() []cell {
	return []cell{
		textCell("label", r.Label), numberCell("items", r.ItemCount, 0), numberCell("abnormal", r.AbnormalCount, 0),
		numberCell("auc", r.Area, 3), numberCell("partial_auc", r.PartialArea, 3),
	}
}

func buildNoveltyRecord(e *earshot.NoveltyEvaluation) noveltyRecord {
	r := noveltyRecord{Area: e.ROC("").Area(1), PartialArea: e.ROC("").Area(partialAreaRate), ItemCount: len(e.Items)}
	var faultCount, detectedCount float64
	for _, label := range (&dataset.Dataset{Items: e.Items}).Classes() {
		class := noveltyClassRecord{
			Label: label, Area: e.ROC(label).Area(1),
			PartialArea: e.ROC(label).Area(partialAreaRate),
		}
		for i, item := range e.Items {
			if item.Label == label {
				class.ItemCount++
				if e.Results[i].Label == earshot.Abnormal {
					class.AbnormalCount++
				}
			}
		}
		if label == earshot.Normal {
			r.FalseAlarmRate = float64(class.AbnormalCount) / float64(class.ItemCount)
		} else {
			faultCount += float64(class.ItemCount)
			detectedCount += float64(class.AbnormalCount)
		}
		r.PerClass = append(r.PerClass, class)
	}
	r.DetectionRate = detectedCount / faultCount
	return r
}

func (r noveltyRecord) listProperties() []property {
	return []property{
		{"area under the ROC curve", fmt.Sprintf("%.3f", r.Area)},
		{"partial area, to 10%", fmt.Sprintf("%.3f", r.PartialArea)},
		{"faults caught", formatPercent(r.DetectionRate)},
		{"false alarms", formatPercent(r.FalseAlarmRate)},
	}
}

func (r noveltyRecord) buildClassTable() report.Table {
	table := newTable("", "Class", "Items", "Abnormal", "Area against normal")
	for _, class := range r.PerClass {
		table.Add(report.Label(class.Label), report.Number(class.ItemCount, 0), report.Number(class.AbnormalCount, 0),
			report.Number(class.Area, 3))
	}
	return table
}

func (c *evalCommand) evaluateNovelty(ctx context.Context, model *earshot.Model, d *dataset.Dataset) error {
	e, err := model.EvaluateNovelty(ctx, d, c.options.ReadOptions)
	c.endProgress()
	if err != nil {
		return err
	}
	record := buildNoveltyRecord(e)
	if c.reportPath != "" {
		err = c.saveReport(buildNoveltyEvaluationPage(e, record), c.reportPath)
	}
	switch c.format {
	case formatCSV:
		return errors.Join(err, newPrinter(c.app, noveltyClassRecord.cells).printAll(record.PerClass...))
	case formatJSON:
		return errors.Join(err, c.printProperties(record, nil))
	}
	return errors.Join(err, c.printProperties(record, record.listProperties()), c.printTables(record.buildClassTable()))
}
