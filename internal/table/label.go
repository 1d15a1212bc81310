package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// FindLabel finds the label's column, if there is one. Call it after [Schema.Find] has taken the caller's own columns.
func (s *Schema) FindLabel() error {
	s.speciesCode = slices.IndexFunc(s.columns, func(c column) bool { return c.key == "speciescode" })
	if !s.isResolved(Label) {
		s.indexes[Label] = s.findNamedLabel()
		if s.indexes[Label] < 0 {
			s.indexes[Label] = s.findUnnamedLabel()
			if i := s.indexes[Label]; i >= 0 {
				s.Warnings = append(s.Warnings, fmt.Sprintf("took the column %q for the labels", s.columns[i].name))
			}
		}
	}
	return s.err
}

// findNamedLabel returns the filled column with the most specific of the usual names.
func (s *Schema) findNamedLabel() int {
	var candidates []int
	for _, key := range aliases[Label] {
		candidates = append(candidates, s.list(func(c *column) bool {
			isSpeciesName := key == otherSpecies && c.hasWord("species") && !c.isNumeric()
			return c.filledCount > 0 && (c.key == key || isSpeciesName)
		})...)
	}
	if len(candidates) == 0 {
		isNamed := func(c *column) bool { return c.hasText && slices.Contains(aliases[Label], c.key) }
		return s.choose(Label, s.list(isNamed))
	}
	best, isGeneric := s.columns[candidates[0]], func(key string) bool { return key == "class" || key == "category" }
	isExplicit := best.key == "label" || best.key == "eventlabel" || best.key == manualID
	if best.key == manualID {
		s.fallbackLabel = s.Find(autoID, "top1match")
	}
	// A column with a less specific name is a rival only if it labels more of the rows.
	return s.choose(Label, slices.DeleteFunc(candidates, func(i int) bool {
		c := s.columns[i]
		isPeer := c.key == best.key || isGeneric(c.key) && isGeneric(best.key)
		return !isPeer && (isExplicit || c.filledCount <= best.filledCount)
	}))
}

// findUnnamedLabel returns the only column that could be the label. Text counts before numbers and remarks.
func (s *Schema) findUnnamedLabel() int {
	s.verdicts = s.list(func(c *column) bool { return c.filledCount > 0 && c.verdictCount == c.filledCount })
	if len(s.verdicts) > 0 {
		return -1
	}
	candidates := s.list(func(c *column) bool {
		return c.mayBeLabel() && !c.isNumeric() && !c.hasWord("note", "comment", "remark")
	})
	if len(candidates) == 0 {
		warbleRComments := []string{"selcomment", "reccomment"}
		candidates = s.list(func(c *column) bool { return c.mayBeLabel() && !slices.Contains(warbleRComments, c.key) })
	}
	return s.choose(Label, candidates)
}

// HasLabel reports whether the table has labels.
func (s *Schema) HasLabel() bool {
	return s.Index(Label) >= 0 || len(s.verdicts) > 0 || s.header.HasColumn(aliases[Label]...)
}

// readLabels returns a row's labels. It has one, which may be empty, unless it stands for no sound.
func (s *Schema) readLabels(row Row) (labels []string, err error) {
	for _, i := range s.verdicts {
		if row.Cell(i) == "POS" {
			labels = append(labels, s.columns[i].name)
		}
	}
	isPlaceholder := row.Cell(s.speciesCode) == "nocall" && row.Cell(s.Index(Label)) == "nocall" // BirdNET's
	if len(s.verdicts) == 0 && !isPlaceholder {
		labels = []string{cmp.Or(row.Cell(s.Index(Label)), row.Cell(s.fallbackLabel))}
	}
	for i, label := range labels {
		if !utf8.ValidString(label) {
			return nil, fmt.Errorf("the label %.80q is not UTF-8 text; save the file in UTF-8", label)
		}
		labels[i] = Normalize(Unescape(label))
	}
	return labels, nil
}

// FoldLabel returns a key that is equal for labels that differ only in letter case or padding.
func FoldLabel(label string) string { return strings.ToLower(strings.ToUpper(Normalize(label))) }

// UnifySpellings maps each label to the first that has its [FoldLabel].
func UnifySpellings(labels []string) map[string]string {
	spellings, firstByKey := map[string]string{}, map[string]string{}
	for _, label := range labels {
		key := FoldLabel(label)
		firstByKey[key] = cmp.Or(firstByKey[key], label)
		spellings[label] = firstByKey[key]
	}
	return spellings
}
