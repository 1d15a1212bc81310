package review

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/events"
	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/parallel"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

func newProposal(recordingID int64, e events.Event, origin Origin) Mark {
	span := Span{recordingID, e.Start, e.End, e.Label, e.Low, e.High}
	return Mark{Span: span, Origin: origin, ProposedLabel: e.Label, Score: e.Probability}
}

// proposeMark adds a pending mark. It returns 0 instead if a mark with the same current
// or proposed label overlaps it by half of the shorter of the two.
func proposeMark(tx *sql.Tx, m Mark) (id int64, err error) {
	const query = `SELECT EXISTS (SELECT 1 FROM marks WHERE recording = ?1 AND end > ?2 AND ?4 IN (label, proposed)
		AND ` + sqlIsNotDeleted + ` AND min(end, ?3) - max(start, ?2) >= min(?3 - ?2, end - start) / 2)`
	var isDuplicate bool
	if err := tx.QueryRow(query, m.RecordingID, m.Start, m.End, m.Label).Scan(&isDuplicate); err != nil || isDuplicate {
		return 0, err
	}
	return insertPendingMark(tx, m)
}

// StartScan starts a job that detects events in the recordings that are new, modified
// or last scanned by another model. The events replace those recordings' pending detections.
func (w *Workspace) StartScan() error { return w.jobs.start("scan", w.scanRecordings) }

// A scanTask is a recording to scan, and then the result.
type scanTask struct {
	recordingID int64
	name        string
	earshot.Detection
	err error
}

func (w *Workspace) scanRecordings(ctx context.Context) error {
	active := w.active.Load()
	if err := w.refreshRecordings(ctx); err != nil {
		return err
	}
	tasks, err := sqlitefile.Query(w.db, func(t *scanTask) []any { return []any{&t.recordingID, &t.name} },
		"SELECT id, file FROM recordings WHERE "+w.sqlIsPresent+" AND scanned != ? ORDER BY file", active.digest)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	completed := 0.0 // in recordings
	return parallel.Ordered(ctx, slices.Values(tasks), func(t scanTask) scanTask {
		previous := 0.0
		reportProgress := func(fraction float64) {
			mu.Lock()
			defer mu.Unlock()
			completed += fraction - previous
			previous = fraction
			stage := fmt.Sprintf("scanning recording %d of %d", min(int(completed)+1, len(tasks)), len(tasks))
			w.jobs.setProgress(stage, min(1, completed/float64(len(tasks))))
		}
		t.Detection, t.err = w.detectEvents(ctx, active.Detector, t.recordingID, reportProgress)
		reportProgress(1)
		return t
	}, func(t scanTask) error {
		if t.err != nil && ctx.Err() == nil {
			w.jobs.addWarning(t.err.Error()) // the events before the error are still saved
		}
		for _, warning := range t.Warnings {
			w.jobs.addWarning(warning.WithPath(t.name).String())
		}
		return w.db.Write(ctx, func(tx *sql.Tx) error { return t.saveResult(tx, active.digest) })
	})
}

func (w *Workspace) detectEvents(
	ctx context.Context, model *earshot.Model, recordingID int64, reportProgress func(fraction float64),
) (earshot.Detection, error) {
	file, name, err := w.OpenRecording(ctx, recordingID)
	if err != nil {
		return earshot.Detection{}, err
	}
	defer file.Close()
	stream, err := audio.OpenFile(ctx, file, name, model.Extractor().AudioOptions())
	if err != nil {
		return earshot.Detection{}, err
	}
	defer stream.Close()
	duration := stream.Info().Seconds()
	return model.DetectStream(ctx, stream, name, earshot.DetectOptions{Progress: func(seconds, _ float64) {
		if duration > 0 {
			reportProgress(min(1, seconds/duration))
		}
	}})
}

func (t scanTask) saveResult(tx *sql.Tx, modelDigest string) error {
	// A mark whose decision was cleared stays, so that the clearing can be undone.
	const deletePending = `DELETE FROM marks WHERE recording = ? AND origin = 'detection' AND status = 'pending'
		AND NOT EXISTS (SELECT 1 FROM history WHERE mark = marks.id)`
	if _, err := tx.Exec(deletePending, t.recordingID); err != nil {
		return err
	}
	for _, e := range t.Events {
		if _, err := proposeMark(tx, newProposal(t.recordingID, e, originDetection)); err != nil {
			return err
		}
	}
	if t.err != nil {
		return nil // the next scan retries it
	}
	_, err := tx.Exec("UPDATE recordings SET scanned = ? WHERE id = ?", modelDigest, t.recordingID)
	return err
}

// ProposeSimilar searches ix for sounds similar to a mark's, and proposes its label
// for the best hits in the directory that are not marked yet. It returns the new marks.
func (w *Workspace) ProposeSimilar(ctx context.Context, ix *index.Index, id int64) (p Page[Mark], err error) {
	const maxProposals, maxHits = 20, 200
	m, err := getMark(w.db, id)
	if err != nil {
		return p, err
	}
	if m.Status == Rejected {
		return p, invalidf("mark %d is rejected, so it has no label to propose; relabel it first", id)
	}
	if _, err := w.verifyRecording(ctx, m.RecordingID); err != nil {
		return p, err
	}
	example, err := ix.Example(ctx, index.Span{File: w.absolutePath(m.File), Start: m.Start, End: m.End})
	if err != nil {
		return p, err
	}
	hits, err := ix.Search(ctx, index.Query{Like: []index.Example{example}, Top: maxHits})
	if err != nil {
		return p, err
	}
	var proposals []Mark
	for _, hit := range hits {
		if recordingID, ok := w.findHitRecording(ctx, ix, hit); ok {
			e := events.Event{Start: hit.Start, End: hit.End, Label: m.Label, Probability: hit.Score}
			proposals = append(proposals, newProposal(recordingID, e, originSearch))
		}
	}
	return w.proposeMarks(ctx, proposals, maxProposals)
}

// findHitRecording reports false if a hit is outside the directory, or the file there has other audio.
func (w *Workspace) findHitRecording(ctx context.Context, ix *index.Index, hit index.Hit) (id int64, ok bool) {
	path := filepath.Join(files.Resolve(filepath.Dir(hit.File)), filepath.Base(hit.File))
	name, _ := filepath.Rel(w.root.Name(), path) // after an error, it matches no row
	rows, _ := queryRecordings(w.db, "file = ? AND "+w.sqlIsPresent, filepath.ToSlash(name))
	if len(rows) == 0 {
		return 0, false
	}
	_, err := w.verifyRecording(ctx, rows[0].id)
	return rows[0].id, err == nil && ix.ValidateHit(ctx, hit) == nil
}
