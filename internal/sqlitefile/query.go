package sqlitefile

import (
	"database/sql"
	"errors"
	"fmt"
)

var errColumnType = errors.New("unexpected column value")

// A Querier is a [DB] or a transaction.
type Querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

// EachRow scans each row of a query into fields, and then calls use.
func EachRow(db Querier, query string, args, fields []any, use func() error) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return fmt.Errorf("%w: %w", errColumnType, err)
		}
		if err := use(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Query returns a query's rows, each scanned into the fields of a T. The slice is never nil.
func Query[T any](db Querier, fields func(*T) []any, query string, args ...any) ([]T, error) {
	var row T
	all := []T{}
	err := EachRow(db, query, args, fields(&row), func() error {
		all = append(all, row)
		return nil
	})
	return all, err
}
