package review

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// A Version is a retrained model. It is never overwritten or deleted.
type Version struct {
	ID            int64     `json:"id"`
	File          string    `json:"file"`
	Created       time.Time `json:"created"`
	Classes       []string  `json:"classes"`
	AcceptedCount int       `json:"accepted"`
	RejectedCount int       `json:"rejected"`
	BaseID        int64     `json:"base"` // of the version whose classes it keeps
	// BackgroundNames are the recordings whose unmarked audio it learned.
	BackgroundNames []string    `json:"background,omitzero"`
	Comparison      *Comparison `json:"comparison,omitzero"`
	Warnings        []string    `json:"warnings,omitzero"`
}

const initialVersion = 0 // the ID of the models in [Options]

type loadedVersion struct {
	Models
	id     int64
	digest string // identifies the detector in the label store

	backgroundNames []string
}

func newLoadedVersion(models Models, id int64) (*loadedVersion, error) {
	hash := sha256.New()
	err := models.Detector.Write(hash)
	return &loadedVersion{Models: models, id: id, digest: fmt.Sprintf("%.12x", hash.Sum(nil))}, err
}

// saveVersion also saves the models and the unjudged detections of a test, which may be nil.
func (w *Workspace) saveVersion(
	ctx context.Context, model *earshot.Model, v Version, marks []Mark, t *modelTest,
) error {
	return w.db.Write(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRow("SELECT coalesce(max(id), 0) + 1 FROM versions").Scan(&v.ID); err != nil {
			return err
		}
		var err error
		save := func(m *earshot.Model, suffix string) (name string) {
			name = fmt.Sprintf("%d-%s%s.earshot", v.ID, v.Created.Format("20060102-150405"), suffix)
			err = cmp.Or(err, m.Save(w.modelPath(name)))
			return name
		}
		name, unjudged := save(model, ""), []Mark{}
		if t != nil {
			v.Comparison, unjudged = &t.Comparison, t.unjudged
			t.NewModel = save(t.newModel, "-test-new")
			if t.Refitted {
				t.OldModel = save(t.oldModel, "-test-old")
			}
		}
		args := []any{v.ID, name}
		for _, value := range []any{v, marks, unjudged} {
			text, encodeErr := json.Marshal(value)
			args, err = append(args, string(text)), cmp.Or(err, encodeErr)
		}
		if err == nil {
			_, err = tx.Exec("INSERT INTO versions (id, file, summary, marks, unjudged) VALUES (?, ?, ?, ?, ?)",
				args...)
		}
		return err
	})
}

// ProposeUnjudged adds, as pending marks, the detections that nobody had judged in a version's comparison.
func (w *Workspace) ProposeUnjudged(ctx context.Context, id int64) (Page[Mark], error) {
	var text []byte
	var marks []Mark
	if err := w.db.QueryRowContext(ctx, "SELECT unjudged FROM versions WHERE id = ?", id).Scan(&text); err != nil {
		return Page[Mark]{}, translateNoRows(err, "model", id)
	}
	if err := json.Unmarshal(text, &marks); err != nil {
		return Page[Mark]{}, err
	}
	return w.proposeMarks(ctx, marks, len(marks))
}

func (w *Workspace) modelPath(name string) string {
	return filepath.Join(w.stateDirectory, modelsDirectoryName, filepath.Base(name))
}

// ListVersions returns the retrained models, newest first.
func (w *Workspace) ListVersions() (Page[Version], error) {
	type row struct {
		id            int64
		file, summary string
	}
	fields := func(r *row) []any { return []any{&r.id, &r.file, &r.summary} }
	rows, err := sqlitefile.Query(w.db, fields, "SELECT id, file, summary FROM versions ORDER BY id DESC")
	versions := make([]Version, len(rows))
	for i, r := range rows {
		err = errors.Join(err, json.Unmarshal([]byte(r.summary), &versions[i]))
		versions[i].ID, versions[i].File = r.id, w.modelPath(r.file)
		if c := versions[i].Comparison; c != nil {
			for _, name := range []*string{&c.OldModel, &c.NewModel} {
				if *name != "" {
					*name = w.modelPath(*name)
				}
			}
		}
	}
	return Page[Version]{versions, len(versions)}, err
}

// getTrainingMarks returns the marks that a version was trained on, in their state at that time.
// It omits those of absent recordings.
func (w *Workspace) getTrainingMarks(ctx context.Context, id int64) (marks []Mark, err error) {
	if id == initialVersion {
		return nil, nil
	}
	var marksJSON []byte
	if err = w.db.QueryRowContext(ctx, "SELECT marks FROM versions WHERE id = ?", id).Scan(&marksJSON); err == nil {
		err = json.Unmarshal(marksJSON, &marks)
	}
	present, queryErr := queryRecordings(w.db, w.sqlIsPresent)
	nameByID := map[int64]string{}
	for _, r := range present {
		nameByID[r.id] = r.name
	}
	for i, m := range marks {
		marks[i].File = nameByID[m.RecordingID]
	}
	return slices.DeleteFunc(marks, func(m Mark) bool { return m.File == "" }), cmp.Or(err, queryErr)
}

// ActivateVersion makes a version active, also after a restart. ID 0 selects the models in [Options].
func (w *Workspace) ActivateVersion(ctx context.Context, id int64) error {
	w.activateMu.Lock()
	defer w.activateMu.Unlock()
	version, err := w.loadVersion(ctx, id)
	if err != nil {
		return err
	}
	if _, err := w.db.ExecContext(ctx, "REPLACE INTO choices VALUES (?, ?)", w.initial.digest, id); err != nil {
		return err
	}
	w.active.Store(version)
	return nil
}

func (w *Workspace) loadVersion(ctx context.Context, id int64) (*loadedVersion, error) {
	if id == initialVersion {
		return w.initial, nil
	}
	var name string
	var summary []byte
	err := w.db.QueryRowContext(ctx, "SELECT file, summary FROM versions WHERE id = ?", id).Scan(&name, &summary)
	if err != nil {
		return nil, translateNoRows(err, "model", id)
	}
	var v Version
	model, err := earshot.Load(w.modelPath(name))
	if err := cmp.Or(err, json.Unmarshal(summary, &v)); err != nil {
		return nil, err
	}
	version, err := newLoadedVersion(Models{model, model}, id)
	version.backgroundNames = v.BackgroundNames
	return version, err
}

// restoreActiveVersion only warns if the version cannot be loaded, so that the marks stay accessible.
func (w *Workspace) restoreActiveVersion(ctx context.Context) error {
	const query = "SELECT coalesce(max(version), 0) FROM choices WHERE digest = ?"
	var id int64
	if err := w.db.QueryRowContext(ctx, query, w.initial.digest).Scan(&id); err != nil {
		return err
	}
	if version, err := w.loadVersion(ctx, id); err == nil {
		w.active.Store(version)
	} else {
		w.jobs.addWarning(fmt.Sprintf("model %d cannot be loaded, so it is not in use: %v", id, err))
	}
	return nil
}
