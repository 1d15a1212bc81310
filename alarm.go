package earshot

import (
	"slices"

	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/detector"
)

// SmokeAlarm is the class that [Model.WithSmokeAlarm] adds.
const SmokeAlarm = "smoke_alarm"

// WithSmokeAlarm returns a detector that also reports the standard three-pulse and four-pulse alarm patterns, by
// rule. It omits the events that they cause in some classes, which it may delay by a few seconds to find out.
// It has no effect on a model that has learned such a class, or has no trained detector of long sounds.
// This is no safety device.
func (m *Model) WithSmokeAlarm(confusedClasses ...string) *Model {
	result := *m
	result.data.SmokeAlarm = &smokeAlarmRule{confusedClasses}
	return &result
}

type smokeAlarmRule struct {
	ConfusedClasses []string `json:"confused_classes"`
}

// getAlarms returns nil unless the model has the rule.
func (m *Model) getAlarms() *detector.Alarms {
	d := m.data
	if d.SmokeAlarm == nil || d.Detector == nil || d.Features.TimeScale() != 1 ||
		slices.Contains(d.Classes, SmokeAlarm) {
		return nil
	}
	isConfusable := func(class int) bool { return slices.Contains(d.SmokeAlarm.ConfusedClasses, d.Classes[class]) }
	return &detector.Alarms{Class: len(d.Classes), IsConfusable: isConfusable}
}

// omitAlarms returns a dataset without what a base's rule decides. A few examples would make a worse class.
func (o Options) omitAlarms(d *dataset.Dataset) *dataset.Dataset {
	isAlarm := func(item dataset.Item) bool { return item.Label == SmokeAlarm }
	if o.Base == nil || o.Base.getAlarms() == nil ||
		!slices.ContainsFunc(slices.Concat(d.Items, d.Rejections), isAlarm) {
		return d
	}
	o.warnOfClasses("are found by rule, and not learned; give your own alarm another name", []string{SmokeAlarm})
	return &dataset.Dataset{
		Items:      slices.DeleteFunc(slices.Clone(d.Items), isAlarm),
		Rejections: slices.DeleteFunc(slices.Clone(d.Rejections), isAlarm),
	}
}

// listEventLabels returns the label of each class that an event can have.
func (m *Model) listEventLabels() []string {
	if m.getAlarms() != nil {
		return append(m.Classes(), SmokeAlarm)
	}
	return m.Classes()
}
