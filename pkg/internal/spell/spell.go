// Package spell suggests corrections for misspelled words.
package spell

import "strings"

// Closest returns the known word nearest to word, if it is near enough to be a typo. It ignores letter case. In a tie,
// it returns the word that sorts first.
func Closest(word string, known []string) (string, bool) {
	limit := min(max(len(word)/4, 1), 3)
	best, nearest := "", limit+1

	for _, candidate := range known {
		if max(len(word)-len(candidate), len(candidate)-len(word)) > limit {
			continue
		}

		if d := Distance(word, candidate); d < nearest || d == nearest && candidate < best {
			best, nearest = candidate, d
		}
	}

	return best, best != ""
}

// Distance counts the insertions, deletions, substitutions and swaps of adjacent characters
// that turn a into b, ignoring letter case.
func Distance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)

	for j := range row {
		row[j] = j
	}

	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1

		for j := range len(b) {
			diagonal := previous[j]
			if a[i] != b[j] {
				diagonal++
			}

			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				diagonal = min(diagonal, older[j-1]+1)
			}

			row[j+1] = min(diagonal, previous[j+1]+1, row[j]+1)
		}
	}

	return row[len(b)]
}
