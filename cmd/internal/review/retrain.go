package review

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/dataset"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
	"github.com/earshot-audio/earshot/warning"
)

// A trainingSet combines the dataset with decided marks.
type trainingSet struct {
	original   []dataset.Item // the dataset's items, except those that marks have corrected
	accepted   []dataset.Item
	background []dataset.Item // whole recordings that have been reviewed
	rejected   []dataset.Item // negative examples of their labels
	unlabelled []string       // as in [earshot.Options]
}

// newTrainingSet makes two items of a relabelled mark: a positive example of its
// label, and a negative example of the proposed one.
func (w *Workspace) newTrainingSet(ctx context.Context, marks []Mark, backgroundNames []string) (set trainingSet) {
	acceptedByPath, rejectedByPath := map[string][]dataset.Item{}, map[string][]dataset.Item{}
	for _, m := range marks {
		item := dataset.Item{
			Path: w.absolutePath(m.File), Label: m.Label, Start: m.Start, End: m.End, Low: m.Low, High: m.High,
		}
		if m.Status == Accepted {
			set.accepted = append(set.accepted, item)
			acceptedByPath[item.Path] = append(acceptedByPath[item.Path], item)
			item.Label = cmp.Or(m.ProposedLabel, m.Label)
		}
		if m.Status != Accepted || item.Label != m.Label {
			set.rejected = append(set.rejected, item)
			rejectedByPath[item.Path] = append(rejectedByPath[item.Path], item)
		}
	}
	// Rejecting a mark and drawing its label over it corrects only its bounds.
	set.rejected = slices.DeleteFunc(set.rejected, func(item dataset.Item) bool {
		return overlapSeconds(item, acceptedByPath[item.Path]) > 0
	})
	set.original = slices.DeleteFunc(slices.Clone(w.datasetItems), func(item dataset.Item) bool {
		return isCorrected(ctx, item, rejectedByPath[item.Path])
	})
	for _, name := range backgroundNames {
		set.background = append(set.background, dataset.Item{Path: w.absolutePath(name), Label: dataset.Background})
	}
	return set
}

// isCorrected reports whether an item's label is rejected for at least half of its duration.
func isCorrected(ctx context.Context, item dataset.Item, rejections []dataset.Item) bool {
	if len(rejections) == 0 {
		return false
	}
	info, _ := audio.Probe(ctx, item.Path) // training reports an unreadable file
	item.End = cmp.Or(item.End, info.Seconds())
	rejectedSeconds := overlapSeconds(item, rejections)
	return rejectedSeconds > 0 && rejectedSeconds >= (item.End-item.Start)/2
}

// overlapSeconds sums an item's overlaps with the others that have its label.
func overlapSeconds(item dataset.Item, others []dataset.Item) (seconds float64) {
	for _, other := range others {
		if other.Label == item.Label {
			seconds += max(0, min(other.End, item.End)-max(other.Start, item.Start))
		}
	}
	return seconds
}

// toDataset returns the items whose paths are not excluded.
func (w *Workspace) toDataset(s trainingSet, isExcluded map[string]bool) *dataset.Dataset {
	join := func(lists ...[]dataset.Item) []dataset.Item {
		return slices.DeleteFunc(slices.Concat(lists...), func(item dataset.Item) bool { return isExcluded[item.Path] })
	}
	rejections := s.rejected
	if s.original != nil {
		rejections = slices.Concat(w.datasetRejections, rejections)
	}
	return &dataset.Dataset{Items: join(s.original, s.background, s.accepted), Rejections: join(rejections)}
}

// selectBackground returns the names of up to an hour of recordings whose unmarked audio a detector can learn as
// background. The active model has scanned or learned them and knows every accepted class, and nothing is pending.
func (w *Workspace) selectBackground(ctx context.Context, marks []Mark) (names []string, err error) {
	const maxSeconds = 3600
	active := w.active.Load()
	description := active.Detector.Describe()
	isExcluded := map[string]bool{} // by path
	for _, item := range w.datasetItems {
		isExcluded[item.Path] = true
	}
	for _, m := range marks {
		if m.Status == Accepted && !slices.Contains(description.Classes, m.Label) {
			return nil, nil
		}
		if m.Status == Accepted && slices.Contains(description.CallClasses, m.Label) { // others were probably missed
			isExcluded[w.absolutePath(m.File)] = true
		}
	}
	if !description.Detector || len(marks) == 0 {
		return nil, nil
	}
	scannedNames, err := sqlitefile.Query(w.db, func(name *string) []any { return []any{name} },
		"SELECT file FROM recordings WHERE scanned = ? AND "+w.sqlIsPresent+
			" AND id IN (SELECT recording FROM marks WHERE status != 'pending')", active.digest)
	if err != nil {
		return nil, err
	}
	rows, err := queryRecordings(w.db, w.sqlIsPresent+`
		AND id NOT IN (SELECT recording FROM marks WHERE status = 'pending' AND origin != 'drawn')
		AND id IN (SELECT recording FROM marks WHERE status != 'pending') ORDER BY content`)
	seconds := 0.0
	for _, r := range rows {
		isScanned := slices.Contains(active.backgroundNames, r.name) || slices.Contains(scannedNames, r.name)
		if path := w.absolutePath(r.name); isScanned && !isExcluded[path] && seconds < maxSeconds {
			info, _ := audio.Probe(ctx, path) // training reports an unreadable file
			seconds += info.Seconds()
			names = append(names, r.name)
		}
	}
	slices.Sort(names)
	return names, err
}

// selectUnlabelled returns the paths of about half an hour of the directory's recordings. Without
// them, a call detector would know only the sounds next to its marks, and fire on all others.
func (w *Workspace) selectUnlabelled(ctx context.Context) (paths []string, err error) {
	const maxSeconds, maxCount = 1800, 2000
	// The sample is a hash, so this order is random, and stable.
	rows, err := queryRecordings(w.db, w.sqlIsPresent+" ORDER BY sample LIMIT ?", maxCount)
	for seconds := 0.0; len(rows) > 0 && seconds < maxSeconds; rows = rows[1:] {
		if info, err := w.probeRecording(ctx, rows[0].id); err == nil { // a scan reports an unreadable file
			seconds += max(0, info.Seconds())
			paths = append(paths, w.absolutePath(rows[0].name))
		}
	}
	slices.Sort(paths)
	return paths, err
}

// loadTrainingSet returns the current decisions, and what is to be learned from them.
func (w *Workspace) loadTrainingSet(ctx context.Context) ([]Mark, trainingSet, error) {
	marks, err := w.listDecidedMarks(ctx)
	if err != nil {
		return nil, trainingSet{}, err
	}
	backgroundNames, err := w.selectBackground(ctx, marks)
	return marks, w.newTrainingSet(ctx, marks, backgroundNames), err
}

// ExportLabels writes what retraining learns from the marks, optionally after the
// dataset's items, as a manifest with absolute paths.
func (w *Workspace) ExportLabels(ctx context.Context, out io.Writer, includeDataset bool) error {
	_, set, err := w.loadTrainingSet(ctx)
	if err != nil {
		return err
	}
	if !includeDataset {
		set.original = nil
	}
	return w.toDataset(set, nil).WriteCSV(out, "")
}

// StartRetraining starts a job that trains a model on the dataset and the decided marks, and
// compares it with the active one. It adds a [Version], but does not activate it.
func (w *Workspace) StartRetraining() error { return w.jobs.start("retrain", w.retrainModel) }

func (w *Workspace) retrainModel(ctx context.Context) error {
	old := w.active.Load()
	marks, set, err := w.loadTrainingSet(ctx)
	if err != nil {
		return err
	}
	d := w.toDataset(set, nil)
	if len(d.Items)+len(d.Rejections) == 0 {
		return errors.New("there is nothing to learn: accept, reject or draw some marks")
	}
	base, err := w.selectBase(old, d.Classes())
	if err != nil {
		return err
	}
	if set.unlabelled, err = w.selectUnlabelled(ctx); err != nil {
		return err
	}
	model, err := w.trainModel(ctx, base.Detector, set, nil, "training the new model", w.jobs.addWarning)
	if err != nil {
		return err
	}
	v := Version{Created: time.Now().UTC().Truncate(time.Second), Classes: model.Classes(), BaseID: base.id}
	for _, item := range set.background {
		name, _ := filepath.Rel(w.root.Name(), item.Path)
		v.BackgroundNames = append(v.BackgroundNames, filepath.ToSlash(name))
	}
	for _, m := range marks {
		if m.Status == Accepted {
			v.AcceptedCount++
		} else {
			v.RejectedCount++
		}
	}
	test, err := w.compareModels(ctx, old, base.Detector, marks, set)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		w.jobs.addWarning("the models were not compared: " + err.Error())
	}
	v.Warnings = w.jobs.snapshot().Warnings
	return w.saveVersion(ctx, model, v, marks, test)
}

// selectBase returns the initial version, since the marks hold all that later ones learned. It
// returns the old one instead if that has a class whose only marks are in absent recordings.
func (w *Workspace) selectBase(old *loadedVersion, markedClasses []string) (*loadedVersion, error) {
	absentLabels, err := sqlitefile.Query(w.db, func(label *string) []any { return []any{label} },
		"SELECT DISTINCT label"+sqlFromMarks+" WHERE status = 'accepted' AND NOT "+w.sqlIsPresent)
	retained := slices.Concat(w.initial.Detector.Classes(), markedClasses)
	for _, class := range old.Detector.Classes() {
		if slices.Contains(absentLabels, class) && !slices.Contains(retained, class) {
			return old, err
		}
	}
	return w.initial, err
}

// trainModel trains a model that keeps the classes of base. The title prefixes the job's stages.
func (w *Workspace) trainModel(
	ctx context.Context, base *earshot.Model, set trainingSet, isExcluded map[string]bool, title string,
	warn func(string),
) (*earshot.Model, error) {
	items := w.toDataset(set, isExcluded)
	d, err := dataset.New(ctx, items.Items)
	if err != nil {
		return nil, err
	}
	d.Rejections = items.Rejections
	o := earshot.Options{
		Base: base, Cache: w.cacheDirectory,
		Warn:       func(w warning.Warning) { warn(w.String()) },
		Unreadable: func(err error) { warn(err.Error()) },
	}
	for _, w := range d.Warnings {
		o.Warn(w)
	}
	o.Progress = func(stage string, done, total int) {
		w.jobs.setProgress(title+": "+stage, float64(done)/float64(max(1, total)))
	}
	if base.IsDetector() {
		o.Unlabelled = slices.DeleteFunc(slices.Clone(set.unlabelled),
			func(path string) bool { return isExcluded[path] })
		return earshot.TrainDetector(ctx, d, o)
	}
	return earshot.Train(ctx, d, o)
}
