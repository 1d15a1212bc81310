package review

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// A Decision sets a mark's status. Accepting a mark with another label relabels it,
// and making a drawn mark pending deletes it.
type Decision struct {
	ID     int64  `json:"id,omitzero"` // of the mark
	Status Status `json:"status"`
	Label  string `json:"label"` // only with [Accepted]; by default the mark's label
	// Expected, if set, is the status that the client saw. Any other gives [ErrConflict].
	Expected Status `json:"expected,omitzero"`
}

// DecideMark records a decision, which is durable once it returns.
func (w *Workspace) DecideMark(ctx context.Context, id int64, d Decision) (Mark, error) {
	d.ID = id
	p, err := w.DecideMarks(ctx, []Decision{d})
	if err != nil {
		return Mark{}, err
	}
	return p.Items[0], nil
}

// DecideMarks records all of some decisions or none, as one action to undo.
func (w *Workspace) DecideMarks(ctx context.Context, decisions []Decision) (p Page[Mark], err error) {
	p = Page[Mark]{make([]Mark, len(decisions)), len(decisions)}
	return p, w.writeAction(ctx, func(a action) (err error) {
		for i := 0; i < len(decisions) && err == nil; i++ {
			p.Items[i], err = a.applyDecision(decisions[i])
		}
		return err
	})
}

// An action is a transaction whose changes to marks are undone together.
type action struct {
	*sql.Tx
	number int64
}

func (w *Workspace) writeAction(ctx context.Context, work func(action) error) error {
	return w.db.Write(ctx, func(tx *sql.Tx) error {
		a := action{Tx: tx}
		if err := tx.QueryRow("SELECT coalesce(max(action), 0) + 1 FROM history").Scan(&a.number); err != nil {
			return err
		}
		return work(a)
	})
}

// recordPrevious adds a mark's state before the action to the history.
func (a action) recordPrevious(m Mark) error {
	const statement = "INSERT INTO history (mark, status, label, action) VALUES (?, ?, ?, ?)"
	_, err := a.Exec(statement, m.ID, m.Status, m.Label, a.number)
	return err
}

func (a action) applyDecision(d Decision) (Mark, error) {
	previous, err := getMark(a, d.ID)
	if err != nil {
		return Mark{}, err
	}
	m := previous
	m.Status = d.Status
	switch {
	case d.Expected != "" && d.Expected != previous.Status:
		err = fmt.Errorf("%w: mark %d is %s, expected %.40s", ErrConflict, m.ID, previous.Status, d.Expected)
	case !slices.Contains([]Status{Pending, Accepted, Rejected}, d.Status):
		err = invalidf("status is %.40q, expected accepted, rejected or pending", d.Status)
	case d.Status != Accepted && d.Label != "":
		err = invalidf("label is %.40q, expected none unless status is accepted", d.Label)
	case d.Status != Accepted:
		m.Label = cmp.Or(m.ProposedLabel, m.Label)
	case d.Label != "":
		m.Label, err = normalizeLabel(d.Label)
	}
	if err != nil || m == previous {
		return m, err
	}
	return m, cmp.Or(a.recordPrevious(previous), updateMark(a.Tx, m))
}

// proposeMarks adds up to maxCount of the marks that are no duplicates, and returns those.
func (w *Workspace) proposeMarks(ctx context.Context, marks []Mark, maxCount int) (p Page[Mark], err error) {
	p.Items = []Mark{}
	err = w.writeAction(ctx, func(a action) error {
		for i := 0; i < len(marks) && p.Total < maxCount; i++ {
			id, err := proposeMark(a.Tx, marks[i])
			if err != nil {
				return err
			} else if id == 0 {
				continue
			}
			m, err := getMark(a, id)
			if err := cmp.Or(err, a.recordPrevious(Mark{ID: id, Status: removed})); err != nil {
				return err
			}
			p.Items = append(p.Items, m)
			p.Total++
		}
		return nil
	})
	return p, err
}

func updateMark(tx *sql.Tx, m Mark) error {
	statement, args := "UPDATE marks SET status = ?2, label = ?3 WHERE id = ?1", []any{m.ID, m.Status, m.Label}
	if m.Status == removed {
		statement, args = "DELETE FROM marks WHERE id = ?", args[:1]
	}
	_, err := tx.Exec(statement, args...)
	return err
}

// An Undone is the first mark that an undone action had changed, as it is now, and how many there were.
type Undone struct {
	Mark
	Count int `json:"count"`
}

// UndoAction reverts the latest decision, set of decisions or addition of proposed marks.
func (w *Workspace) UndoAction(ctx context.Context) (u Undone, err error) {
	query := `SELECT history.id, mark, history.status, history.label` + sqlFromMarks + ` JOIN history ON mark = marks.id
		WHERE ` + w.sqlIsPresent + ` AND action = (SELECT action` + sqlFromMarks + ` JOIN history ON mark = marks.id
			WHERE ` + w.sqlIsPresent + ` ORDER BY history.id DESC LIMIT 1) ORDER BY history.id DESC`
	type row struct {
		id int64
		Mark
	}
	err = w.db.Write(ctx, func(tx *sql.Tx) error {
		rows, err := sqlitefile.Query(tx, func(r *row) []any { return []any{&r.id, &r.ID, &r.Status, &r.Label} }, query)
		if err == nil && len(rows) == 0 {
			return fmt.Errorf("%w: there is nothing to undo", ErrNotFound)
		}
		for _, r := range rows {
			u.Mark, err = getMark(tx, r.ID)
			u.Status, u.Label = r.Status, cmp.Or(r.Label, u.Label)
			_, deleteErr := tx.Exec("DELETE FROM history WHERE id = ?", r.id)
			if err := cmp.Or(err, deleteErr, updateMark(tx, u.Mark)); err != nil {
				return err
			}
			u.Count++
		}
		return err
	})
	return u, err
}
