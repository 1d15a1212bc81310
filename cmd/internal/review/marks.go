package review

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
	"github.com/earshot-audio/earshot/internal/table"
)

// A Mark is an annotation: a labelled interval of a recording, and its review status.
type Mark struct {
	ID   int64  `json:"id"`
	File string `json:"file"`
	Span
	Origin        Origin  `json:"origin"`
	ProposedLabel string  `json:"proposed"` // empty if the mark was drawn
	Score         float64 `json:"score"`    // a detection's probability, or a search hit's score
	Status        Status  `json:"status"`
}

// A Span is a labelled interval of a recording, in seconds.
type Span struct {
	RecordingID int64   `json:"recording"`
	Start       float64 `json:"start"`
	End         float64 `json:"end"`
	Label       string  `json:"label"`
	Low         float64 `json:"low_hz,omitzero"`
	High        float64 `json:"high_hz,omitzero"` // 0 if the span has no frequency bounds
}

// A Status is the result of reviewing a mark's label.
type Status string

// An Origin is what created a mark.
type Origin string

// The values of [Status] and [Origin].
const (
	Pending  Status = "pending"
	Accepted Status = "accepted"
	Rejected Status = "rejected"
	removed  Status = "removed" // only in the history, and in an [Undone]

	originDetection  Origin = "detection"
	originSearch     Origin = "search"
	originDrawn      Origin = "drawn"
	originComparison Origin = "comparison"
)

const (
	sqlFromMarks = " FROM marks JOIN recordings ON recordings.id = recording"
	// Deleting a drawn mark only makes it pending, so that the deletion can be undone.
	sqlIsNotDeleted = "(status != 'pending' OR origin != 'drawn')"
)

// queryMarks selects marks. The clauses follow the keyword WHERE.
func queryMarks(db sqlitefile.Querier, clauses string, args ...any) ([]Mark, error) {
	const columns = "marks.id, file, recording, start, end, label, low, high, origin, proposed, score, status"
	return sqlitefile.Query(db, func(m *Mark) []any {
		return []any{
			&m.ID, &m.File, &m.RecordingID, &m.Start, &m.End, &m.Label, &m.Low, &m.High,
			&m.Origin, &m.ProposedLabel, &m.Score, &m.Status,
		}
	}, "SELECT "+columns+sqlFromMarks+" WHERE "+clauses, args...)
}

func getMark(db sqlitefile.Querier, id int64) (Mark, error) {
	marks, err := queryMarks(db, "marks.id = ?", id)
	if len(marks) == 0 {
		return Mark{}, translateNoRows(cmp.Or(err, sql.ErrNoRows), "mark", id)
	}
	return marks[0], err
}

// listDecidedMarks returns the decisions about the audio that is in the directory now.
func (w *Workspace) listDecidedMarks(ctx context.Context) ([]Mark, error) {
	if err := cmp.Or(w.refreshRecordings(ctx), w.warnOfAbsentDecisions(ctx)); err != nil {
		return nil, err
	}
	return queryMarks(w.db, "status != 'pending' AND "+w.sqlIsPresent+" ORDER BY file, start, marks.id")
}

// A Filter selects marks. A zero field matches all.
type Filter struct {
	IDs         []int64
	Status      Status
	Origin      Origin
	Label       string
	RecordingID int64
	Start, End  float64 // an interval that the marks overlap
	Order       string  // time (the default), uncertain or certain
	Limit       int
}

// ListMarks returns the marks that match f, in the recordings that are present.
func (w *Workspace) ListMarks(ctx context.Context, f Filter) (p Page[Mark], err error) {
	sortKey, ok := map[string]string{"": "", "time": "", "uncertain": "score, ", "certain": "score DESC, "}[f.Order]
	if !ok {
		return p, invalidf("order is %.40q, expected time, uncertain or certain", f.Order)
	}
	where, args := w.sqlIsPresent+" AND "+sqlIsNotDeleted, []any{}
	addCondition := func(isSet bool, condition string, value any) {
		if isSet {
			where += " AND " + condition
			args = append(args, value)
		}
	}
	ids, _ := json.Marshal(f.IDs) // integers always encode
	addCondition(f.IDs != nil, "marks.id IN (SELECT value FROM json_each(?))", string(ids))
	addCondition(f.Status != "", "status = ?", f.Status)
	addCondition(f.Origin != "", "origin = ?", f.Origin)
	addCondition(f.Label != "", "label = ?", table.Normalize(f.Label))
	addCondition(f.RecordingID != 0, "recording = ?", f.RecordingID)
	addCondition(f.Start != 0, "end > ?", f.Start)
	addCondition(f.End != 0, "start < ?", f.End)
	countQuery := "SELECT count(*)" + sqlFromMarks + " WHERE " + where
	if err := w.db.QueryRowContext(ctx, countQuery, args...).Scan(&p.Total); err != nil {
		return p, err
	}
	args = append(args, cmp.Or(f.Limit, -1)) // in SQLite, -1 is unlimited
	p.Items, err = queryMarks(w.db, where+" ORDER BY "+sortKey+"file, start, marks.id LIMIT ?", args...)
	return p, err
}

func normalizeLabel(label string) (string, error) {
	const maxLength = 100
	label = table.Normalize(label)
	if label == "" || utf8.RuneCountInString(label) > maxLength || strings.ContainsFunc(label, unicode.IsControl) {
		return "", invalidf("label is %.40q, expected one line of 1 to %d characters", label, maxLength)
	}
	return label, nil
}

// DrawMark adds an accepted mark, which is durable once it returns.
func (w *Workspace) DrawMark(ctx context.Context, s Span) (m Mark, err error) {
	if s.Label, err = normalizeLabel(s.Label); err != nil {
		return m, err
	}
	info, err := w.probeRecording(ctx, s.RecordingID)
	if err != nil {
		return m, err
	}
	if !info.Estimated && info.Frames >= 0 {
		s.End = min(s.End, info.Seconds())
	}
	if s.Start < 0 || s.End <= s.Start {
		return m, invalidf("start is %g, expected a time within the recording and before the end at %g", s.Start, s.End)
	}
	if s.Low < 0 || s.High <= s.Low && s.Low+s.High != 0 {
		return m, invalidf("low_hz is %g and high_hz is %g, expected a rising band or neither", s.Low, s.High)
	}
	err = w.writeAction(ctx, func(a action) error {
		id, err := insertPendingMark(a.Tx, Mark{Span: s, Origin: originDrawn, Score: 1})
		if err == nil {
			m, err = a.applyDecision(Decision{ID: id, Status: Accepted})
		}
		return err
	})
	return m, err
}

func (w *Workspace) probeRecording(ctx context.Context, id int64) (audio.Info, error) {
	file, name, err := w.OpenRecording(ctx, id)
	if err != nil {
		return audio.Info{}, err
	}
	defer file.Close()
	stream, err := audio.OpenFile(ctx, file, name, audio.Options{Channel: 1})
	if err != nil {
		return audio.Info{}, err
	}
	return stream.Info(), stream.Close()
}

func insertPendingMark(tx *sql.Tx, m Mark) (id int64, err error) {
	const query = `INSERT INTO marks (recording, start, end, origin, proposed, score, status, label, low, high)
		VALUES (?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?) RETURNING id`
	row := tx.QueryRow(query, m.RecordingID, m.Start, m.End, m.Origin, m.ProposedLabel, m.Score, m.Label, m.Low, m.High)
	err = row.Scan(&id)
	return id, err
}
