package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// reference is a place in a binary that refers to a string which could be a gate's name.
type reference struct {
	at   int
	name string
}

type section struct {
	address uint64
	data    []byte
}

// unlistedGateCandidates returns names that may be gates which --help leaves out. Such gates are
// keys in the same map literals as the listed ones. A wrong candidate only costs one more probe.
func unlistedGateCandidates(path string, listed map[string]gate) ([]string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	if file.Machine != elf.EM_X86_64 {
		return nil, errors.New("only an amd64 kubelet can be searched for gates")
	}

	constants, constantsErr := load(file, ".rodata")
	code, codeErr := load(file, ".text")

	if err := errors.Join(constantsErr, codeErr); err != nil {
		return nil, err
	}

	// Array elements are adjacent, while the code for one entry can be long.
	const inArray, inCode = 16, 4096

	names := slices.Concat(
		groupsWith(listed, arrayKeys(constants), inArray),
		groupsWith(listed, assignedKeys(code, constants), inCode),
	)
	if len(names) < len(listed) {
		return nil, fmt.Errorf("found only %d gates in the binary, where --help lists %d", len(names), len(listed))
	}

	return names, nil
}

func load(file *elf.File, name string) (section, error) {
	header := file.Section(name)
	if header == nil {
		return section{}, fmt.Errorf("no section %s", name)
	}

	data, err := header.Data()

	return section{header.Addr, data}, err
}

// name returns the string at an address if it has the form of a gate's name.
func (s section) name(address, length uint64) (string, bool) {
	const upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	start := address - s.address
	if length == 0 || length > 100 || start > uint64(len(s.data))-length {
		return "", false
	}

	name := string(s.data[start : start+length])

	return name, strings.Contains(upper, name[:1]) && strings.Trim(name, upper+strings.ToLower(upper)+"0123456789") == ""
}

// arrayKeys finds string headers. Go compiles a large map of constants to an array of them.
func arrayKeys(constants section) []reference {
	var found []reference

	for at := 0; at+16 <= len(constants.data); at += 8 {
		header := constants.data[at:]
		if name, ok := constants.name(binary.LittleEndian.Uint64(header), binary.LittleEndian.Uint64(header[8:])); ok {
			found = append(found, reference{at, name})
		}
	}

	return found
}

// assignedKeys finds the keys of any other map literal. Go passes each to the runtime with
// LEAQ key(IP), CX and MOVL $length, DI.
func assignedKeys(code, constants section) []reference {
	const leaSize, movSize, mov = 7, 5, 0xbf

	lea := []byte{0x48, 0x8d, 0x0d}

	var found []reference

	for at := 0; at+leaSize+movSize <= len(code.data); at++ {
		if !bytes.HasPrefix(code.data[at:], lea) {
			continue
		}

		// The assembler may pad between the two.
		next := code.data[at+leaSize:]
		offset := int32(binary.LittleEndian.Uint32(code.data[at+len(lea):]))

		if skip := bytes.IndexByte(next[:min(len(next)-movSize+1, 12)], mov); skip >= 0 {
			address, length := code.address+uint64(at+leaSize+int(offset)), binary.LittleEndian.Uint32(next[skip+1:])
			if name, ok := constants.name(address, uint64(length)); ok {
				found = append(found, reference{at, name})
			}
		}
	}

	return found
}

// groupsWith returns the names of each group of nearby references that contains a listed gate.
func groupsWith(listed map[string]gate, references []reference, gap int) []string {
	var names, group []string

	for i, ref := range references {
		group = append(group, ref.name)
		if i+1 < len(references) && references[i+1].at-ref.at <= gap {
			continue
		}

		if slices.ContainsFunc(group, func(name string) bool { return listed[name].stage != "" }) {
			names = append(names, group...)
		}

		group = nil
	}

	return names
}
