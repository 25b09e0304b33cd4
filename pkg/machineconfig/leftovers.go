package machineconfig

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file finds what a template or an example leaves behind: placeholders, and keys and list items with no value.
// Only ${X} and {{ x }} are errors. The rest are warnings, because a stored revision may hold them.

const (
	hintTemplate = "Keelson does not expand templates: render the file first"
	hintDelete   = `give it a value, or write {$patch: delete} as its value to delete the key`
)

var (
	template = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}]+\}|\{\{.*\}\}`) })

	// missingValue matches what Go templates and Ansible print for a variable that is not set.
	missingValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`<no value>|%![a-zA-Z]?\(|__omit_place_holder__`)
	})

	placeholder = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(strings.Join([]string{
			`\{%.*%\}|\{#.*#\}|#\{.+\}|%\{.+\}|<%.*%>|<<.+>>`,   // Jinja, makejinja, Terraform, ERB
			`(^|[\s=:,/.-])\$([A-Z_][A-Z0-9_]+\b|\([^)]+\))`,    // $NAME, $(command)
			`(^|=)\$[a-z_][a-z0-9_]*($|,)`,                      // $name
			`(^|[\s=:,/.-])<[A-Za-z][\w .-]*>`,                  // <your-ip>, <nil>
			`\b__[A-Z][A-Z0-9_]*__\b|@@\w+@@|%%\w+%%|^ENC\[AES`, // markers for sed, and a value from SOPS
			`(?i:\b(change|replace)[_-]?me\b)|\bYOUR_[A-Z]`,
		}, "|"))
	})
)

// checkText reports a leftover in a key or a scalar, and returns whether n is invalid.
func (c *checker) checkText(n *node, text string, where Position, at path) bool {
	switch {
	case strings.Contains(text, "{") && template().MatchString(text):
		n.invalid = true
		c.fail(codeTemplate, where, at, "a template was left unexpanded", hintTemplate)
	case hasMissingValue(text) || hasNullWord(text, at):
		c.warnMissingValue(where, at)
	case hasPlaceholder(text):
		c.warnPlaceholder(where, at)
	}

	return n.invalid
}

// checkLiteral checks a value in which variables and templates may be meant for the program that reads it.
func (c *checker) checkLiteral(n *node, at path) {
	switch {
	case hasMissingValue(n.text) && !strings.Contains(n.text, "{{"):
		c.warnMissingValue(n.position(), at)
	case n.key == "image" && (hasPlaceholder(n.text) || template().MatchString(n.text)): // nothing expands a container's image
		c.warnPlaceholder(n.position(), at)
	}

	for i, child := range n.all() {
		c.checkLiteral(child, at.child(n, i))
	}
}

func (c *checker) warnMissingValue(where Position, at path) {
	c.add(SeverityWarning, codeTemplate, where, at, "this is what a template prints for a variable that is not set", "set the variable, and render the file again")
}

func (c *checker) warnPlaceholder(where Position, at path) {
	c.add(SeverityWarning, codeTemplate, where, at, "this looks like a placeholder, and is used as it is written", "write the real value, or render the file first")
}

// The tests before each pattern spare an ordinary config the time to compile it.

func hasMissingValue(text string) bool {
	return strings.ContainsAny(text, "<!_") && missingValue().MatchString(text)
}

func hasPlaceholder(text string) bool {
	lower := strings.ToLower(text)
	isMarkup := strings.Contains(text, "</")

	return (strings.ContainsAny(text, "{<$_@%[") || strings.Contains(lower, "change") || strings.Contains(lower, "replace")) &&
		!isMarkup && placeholder().MatchString(text)
}

// hasNullWord finds Python's or JavaScript's word for no value, alone or in a flag such as "zone=None,rack=1".
// "None" is also the name of some of the kubelet's policies.
func hasNullWord(text string, at path) bool {
	if len(at) > 0 && strings.HasSuffix(strings.ToLower(at[len(at)-1]), "policy") {
		return false
	}

	return slices.ContainsFunc(strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c == '=' }), func(word string) bool {
		return word == "None" || word == "undefined" || word == "[object Object]"
	})
}

// checkEmptyKey reports a key with no value, in the map at the given path. isSet says whether an earlier layer set it.
func (r *reporter) checkEmptyKey(key *node, at path, isSet bool) {
	parent := preparedShapes().at(at)
	field := parent.child(key.key)

	// Programs write "null" for what is not set, and people leave a section empty when they comment out its keys.
	isNull := key.text != ""

	switch {
	case field == nil || field.form == formUnused:
	case parent.form != formObject, isNull && isSet, !isNull && !field.form.isMap():
		r.add(SeverityWarning, codeNoEffect, key.position(), at.with(key.key), "a key with no value changes nothing", hintDelete)
	}
}

// checkEmptyItems reports the items with no value, in a list that Keelson reads.
func (r *reporter) checkEmptyItems(list *node, at path) {
	for i, item := range list.children() {
		if item.kind == kindNull && isRead(at) {
			r.warnEmptyItem(item, at.at(i))
		}
	}
}

func (r *reporter) warnEmptyItem(item *node, at path) {
	r.add(SeverityWarning, codeNoEffect, item.position(), at, "this list item is empty", `give it a value, or remove it; "#" starts a comment unless the value is in quotes`)
}

func isRead(at path) bool {
	s, keys := preparedShapes().root(at)
	for ; s != nil && s.form != formFree && len(keys) > 0; keys = keys[1:] {
		s = s.child(keys[0])
	}

	return s != nil && s.form != formUnused
}

// dropRedundant removes the warnings about a leftover that also has an error, or is in a host setting that is ignored.
func (r *reporter) dropRedundant() {
	all := slices.Clone(r.problems)

	r.problems = slices.DeleteFunc(r.problems, func(p Problem) bool {
		return p.Severity == SeverityWarning && (p.Code == codeNoEffect || p.Code == codeTemplate) && slices.ContainsFunc(all, func(other Problem) bool {
			return other.Severity == SeverityError && other.Field == p.Field && other.Position == p.Position ||
				other.Code == codeHostIgnored && strings.HasPrefix(p.Field, other.Field)
		})
	})
}
