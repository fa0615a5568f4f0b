package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxTwinDepth bounds how often one part of a payload is scanned for twins.
const maxTwinDepth = 8

var exactNames = json.JoinOptions(options, json.MatchCaseInsensitiveNames(false))

// twinNames reads an object that has two names which differ only in their letter case, as a
// Cosmos DB item has with "id" and its own "Id". A field takes the one that it spells exactly.
func twinNames(dec *jsontext.Decoder, into any) error {
	t := reflect.TypeOf(into).Elem()
	if dec.PeekKind() != '{' || dec.StackDepth() > maxTwinDepth || !hasFields(t) {
		return errors.ErrUnsupported
	}
	members := membersOf(peek(dec))
	alike := map[string][]Member{}
	for _, m := range members {
		folded := strings.ToLower(m.Name)
		alike[folded] = append(alike[folded], m)
	}
	if len(alike) == len(members) {
		return errors.ErrUnsupported
	}
	var kept []Member
	for _, m := range members {
		folded := strings.ToLower(m.Name)
		twins := alike[folded]
		delete(alike, folded) // each set is settled once, at its first member
		chosen, err := chooseTwins(t, twins)
		if err != nil {
			return &json.SemanticError{GoType: t, Err: err}
		}
		kept = append(kept, chosen...)
	}
	err := json.Unmarshal(objectOf(kept), into, options, json.WithUnmarshalers(spellings))
	if err != nil {
		return err
	}
	return dec.SkipValue()
}

// chooseTwins returns which of the members, whose names are alike, the struct is given.
func chooseTwins(t reflect.Type, twins []Member) ([]Member, error) {
	if len(twins) < 2 || !hasField(t, twins[0].Name, options) {
		return twins, nil
	}
	exact := slices.DeleteFunc(slices.Clone(twins), func(m Member) bool { return !hasField(t, m.Name, exactNames) })
	if len(exact) > 0 {
		return exact, nil
	}
	for _, other := range twins[1:] {
		if !bytes.Equal(other.Value, twins[0].Value) {
			return nil, fmt.Errorf("it has both %.60q and %.60q: give the field a json tag that spells the one that you mean", twins[0].Name, other.Name)
		}
	}
	return twins[:1], nil
}
