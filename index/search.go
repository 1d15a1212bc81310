package index

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/earshot-audio/earshot/audio"
	"github.com/earshot-audio/earshot/internal/clip"
	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/sqlitefile"
)

// A Span is an interval of a recording, in seconds. An End of 0 is the recording's end.
type Span struct {
	File  string  `json:"file"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

// describe returns FILE@START-END, or the file if the span is all of it.
func (s Span) describe() string {
	if s.End == 0 {
		return s.File
	}
	return fmt.Sprintf("%s@%g-%g", s.File, s.Start, s.End)
}

// overlaps compares only the times, not the files.
func (s Span) overlaps(t Span) bool {
	const tolerance = 1e-3 // seconds of rounding error
	return s.Start+tolerance < cmp.Or(t.End, math.Inf(1)) && t.Start+tolerance < cmp.Or(s.End, math.Inf(1))
}

func (ix *Index) newSpan(path string, startSample, sampleCount int64) Span {
	rate := float64(ix.settings.Rate)
	return Span{path, float64(startSample) / rate, float64(startSample+sampleCount) / rate}
}

// SaveClip writes a span as a mono WAV file at the recording's own rate, and returns
// its path. It creates the directory if necessary, and replaces a clip of the same
// span. The clip names its source recording, which a dataset takes as its group.
func (ix *Index) SaveClip(ctx context.Context, span Span, directory string) (string, error) {
	identity, err := ix.identifyIndexed(ctx, span.File)
	if err != nil {
		return "", err
	}
	source := clip.Source{Path: span.File, Identity: identity}
	path := filepath.Join(directory, source.FileName(fmt.Sprintf("%.3f-%.3f", span.Start, span.End)))
	return path, source.Save(ctx, audio.Options{Channel: ix.settings.Channel, Start: span.Start, End: span.End}, path)
}

// ValidateHit fails unless the file at a hit's path still holds the audio that was indexed.
func (ix *Index) ValidateHit(ctx context.Context, hit Hit) error {
	if hit.Offline {
		return fmt.Errorf("%s: the hit is on another card than the one at this path", hit.File)
	}
	_, err := ix.identifyIndexed(ctx, hit.File)
	return err
}

// identifyIndexed returns a file's identity. It fails if the index has other content at its path.
func (ix *Index) identifyIndexed(ctx context.Context, path string) (files.Identity, error) {
	entries, err := ix.readEntries(ctx, "path = ? AND content != '' AND NOT offline", files.Absolute(path))
	if err != nil {
		return files.Identity{}, err
	}
	if len(entries) == 0 {
		return files.Identify(ctx, path, files.Identity{})
	}
	identity, err := files.Identify(ctx, path, entries[0].Identity)
	if err == nil && !identity.Matches(entries[0].Identity) {
		err = fmt.Errorf("%s: it has changed since it was indexed; update the index", path)
	}
	return identity, err
}

// MaxTop is the maximum of [Query.Top].
const MaxTop = 10_000

// A Query specifies a search. The spans of its examples are excluded from the hits.
type Query struct {
	Like    []Example // positive examples; at least one
	Unlike  []Example // negative examples
	Exclude []Span    // further spans to exclude
	Top     int       // the maximum number of hits; 0 means 10
	// LocatesCalls makes the hits single calls if most positive examples last at most half a second, at
	// the default rate. The search then reads the audio of its best windows.
	LocatesCalls bool
}

func (q Query) listSpans() []Span {
	spans := slices.Clone(q.Exclude)
	for _, e := range slices.Concat(q.Like, q.Unlike) {
		spans = append(spans, e.Span)
	}
	return spans
}

// A Hit is a span of an indexed recording, whose path is absolute.
type Hit struct {
	Span
	// Score ranges from 0, for an unrelated sound, to 1 for the same one.
	Score float64 `json:"score"`
	// Offline means that the recording is on a card that another has replaced at its path.
	Offline bool `json:"offline,omitzero"`
	// Unlocated marks a whole window in a search for calls, because its audio could not be read.
	// Such hits follow the calls, as their scores are not comparable.
	Unlocated bool `json:"unlocated,omitzero"`
}

// Search returns the spans that are most similar to the query, best first. No two
// overlap. The first search loads 66 bytes per indexed window into memory.
func (ix *Index) Search(ctx context.Context, q Query) ([]Hit, error) {
	const defaultTop = 10

	q.Top = cmp.Or(q.Top, defaultTop)
	switch {
	case len(q.Like) == 0:
		return nil, errors.New("len(Query.Like) is 0, expected at least one example")
	case q.Top < 0 || q.Top > MaxTop:
		return nil, fmt.Errorf("the hit count Query.Top is %d, expected 1 to %d", q.Top, MaxTop)
	}
	if q.LocatesCalls && 2*len(listCalls(q.Like)) > len(q.Like) {
		return ix.searchCalls(ctx, q)
	}
	results, err := ix.rankWindows(ctx, q)
	if err != nil {
		return nil, err
	}
	return mergeHits(results, q.Top), nil
}

// rankWindows returns several candidates for each hit, best first.
func (ix *Index) rankWindows(ctx context.Context, q Query) ([]result, error) {
	const minCandidates, candidatesPerHit = 800, 8 // signs rank coarsely, and several windows may merge into one hit
	target := q.combineExamples()
	var results []result
	err := ix.db.Read(ctx, func(tx *sql.Tx) error {
		blocks, err := ix.cache.load(tx)
		if err != nil {
			return err
		}
		excluded, err := ix.findExcludedIDs(tx, q)
		if err != nil {
			return err
		}
		signs, count := target.quantize().signs, max(minCandidates, candidatesPerHit*q.Top)
		results, err = ix.readResults(tx, selectCandidates(blocks, &signs, count, excluded))
		return err
	})
	if err != nil {
		return nil, err
	}
	q.rankResults(target, results)
	return results, nil
}

// findExcludedIDs returns the IDs of the windows that overlap a span of the query.
func (ix *Index) findExcludedIDs(tx *sql.Tx, q Query) (map[int64]bool, error) {
	spansByFile := map[string][]Span{}
	for _, span := range q.listSpans() {
		spansByFile[span.File] = append(spansByFile[span.File], span)
	}
	delete(spansByFile, "")
	ids := map[int64]bool{}
	for file, spans := range spansByFile {
		if err := ix.addOverlappingIDs(tx, ids, file, spans); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// addOverlappingIDs adds to ids the windows of a file that overlap spans, under every
// path that links to the file.
func (ix *Index) addOverlappingIDs(tx *sql.Tx, ids map[int64]bool, file string, spans []Span) error {
	filesQuery := "SELECT path, first, first + windows FROM " + selectFilesTable(tx) +
		" WHERE (path = ? OR size = ? AND modified = ?) AND NOT offline"
	const windowsQuery = "SELECT id, start, length FROM windows WHERE id >= ? AND id < ?"
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	stamp, _ := files.Inspect(file) // an example may have been deleted since it was read
	var path string
	var startID, endID, id, start, length int64
	args := []any{file, stamp.Size, stamp.Modified}
	return sqlitefile.EachRow(tx, filesQuery, args, []any{&path, &startID, &endID}, func() error {
		if path != file && !files.IsSame(path, file) {
			return nil
		}
		return sqlitefile.EachRow(tx, windowsQuery, []any{startID, endID}, []any{&id, &start, &length}, func() error {
			if slices.ContainsFunc(spans, ix.newSpan(path, start, length).overlaps) {
				ids[id] = true
			}
			return nil
		})
	})
}

// readResults reads the spans and the vectors of the candidates.
func (ix *Index) readResults(tx *sql.Tx, candidates []candidate) ([]result, error) {
	query := `SELECT key, file, files.path, offline, start, length, sizes FROM json_each(?)
		CROSS JOIN windows ON windows.id = value CROSS JOIN ` + selectFilesTable(tx) + ` ON files.id = file`
	ids := make([]int64, len(candidates))
	for i, c := range candidates {
		ids[i] = c.id
	}
	idsJSON, _ := json.Marshal(ids) // integers cannot fail
	results, vectors := make([]result, 0, len(ids)), make([]vector, len(ids))
	var i int
	var r result
	var w window
	fields := []any{&i, &r.fileID, &r.File, &r.Offline, &w.start, &w.length, &w.code}
	err := sqlitefile.EachRow(tx, query, []any{string(idsJSON)}, fields, func() error {
		w.signs = *candidates[i].signs
		w.dequantize(&vectors[i])
		r.Span, r.vector = ix.newSpan(r.File, w.start, w.length), &vectors[i]
		results = append(results, r)
		return nil
	})
	if err == nil && len(results) != len(ids) {
		err = ErrDamaged
	}
	return results, err
}
