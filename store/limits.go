package store

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/storage/naming"
)

// Azure Table Storage's limits, which every backend enforces.
const (
	MaxBatchOps    = 100     // operations in a batch
	MaxBatchBytes  = 4 << 20 // a batch's request, as Op.Size counts it
	MaxRowBytes    = 1 << 20 // one row, with text counted as UTF-16
	MaxColumns     = 252     // columns in a row
	MaxKeyLength   = 512     // a partition or row key, in UTF-16 units
	MaxTextLength  = 32_768  // a text column, in UTF-16 units
	MaxBinaryBytes = 65_536  // a binary column
)

// LimitError reports a request that Azure Table Storage would refuse.
// Nothing was written, and trying again will not help.
type LimitError struct {
	Reason string
}

// Error names the limit.
func (e *LimitError) Error() string { return e.Reason }

func limitf(format string, args ...any) error {
	return &LimitError{Reason: fmt.Sprintf(format, args...)}
}

// Validate checks the table's name and the partition's key.
func (p Partition) Validate() error {
	valid := len(p.Table) >= 3 && len(p.Table) <= 63 && !strings.EqualFold(p.Table, "tables")
	for i, r := range p.Table {
		valid = valid && r < utf8.RuneSelf && (unicode.IsLetter(r) || i > 0 && unicode.IsDigit(r))
	}
	if !valid {
		return limitf(`table name %q must be 3 to 63 letters and digits, start with a letter, and not be "tables"`, p.Table)
	}
	if p.Key == "" {
		return limitf("the partition's key is empty")
	}
	return ValidateKey(p.Key)
}

// ValidateKey checks a partition or row key. Other programs write rows whose key is empty.
func ValidateKey(key string) error {
	switch {
	case textLength(key) > MaxKeyLength:
		return limitf("key %.40q... is longer than the limit of %d characters", key, MaxKeyLength)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, naming.ForbiddenInKey):
		return limitf(`key %q must be UTF-8 without / \ # ? or control characters`, key)
	}
	return nil
}

// ValidateBatch checks a batch against every limit. Backends call it first in Apply.
func ValidateBatch(p Partition, ops []Op) error {
	err := p.Validate()
	if err != nil {
		return err
	}
	if len(ops) == 0 || len(ops) > MaxBatchOps {
		return limitf("a batch of %d rows is outside the limit of 1 to %d", len(ops), MaxBatchOps)
	}
	size := 0
	seen := make(map[string]bool, len(ops))
	for _, op := range ops {
		err := op.Validate()
		if err != nil {
			return err
		}
		if seen[op.Key] {
			return limitf("row %q is in the batch twice", op.Key)
		}
		seen[op.Key] = true
		size += op.Size(p)
	}
	if size > MaxBatchBytes {
		return limitf("a batch of %d bytes, as sent, is over the limit of %d (4 MiB)", size, MaxBatchBytes)
	}
	return nil
}

// Validate checks one operation's key and columns.
func (op Op) Validate() error {
	err := ValidateKey(op.Key)
	if err != nil {
		return err
	}
	if op.Action < Insert || op.Action > Delete || op.Action == Replace && op.Version == "" {
		return limitf("row %q: an operation needs an action, and Replace a version", op.Key)
	}
	if len(op.Columns) > MaxColumns {
		return limitf("row %q has %d columns, over the limit of %d", op.Key, len(op.Columns), MaxColumns)
	}
	size := 4 + 4*MaxKeyLength
	for name, v := range op.Columns {
		stored, problem := v.storedSize()
		if !naming.ValidColumnName(name) {
			problem = "needs a name of letters, digits and _, other than PartitionKey, RowKey and Timestamp"
		}
		if problem != "" {
			return limitf("column %q of row %q %s", name, op.Key, problem)
		}
		size += 8 + 2*len(name) + stored
	}
	if size > MaxRowBytes {
		return limitf("row %q is %d bytes, over the limit of %d (1 MiB)", op.Key, size, MaxRowBytes)
	}
	return nil
}

// Size is an upper bound on what the operation adds to a batch's request.
func (op Op) Size(p Partition) int {
	const (
		partHeaders = 800 // the multipart framing, URL and headers of one operation
		perColumn   = 64  // punctuation, a type annotation, and any number or time
		perKeyByte  = 9   // percent-encoded in the URL, and escaped in the body
	)
	size := partHeaders + perKeyByte*(len(p.Key)+len(op.Key))
	for name, v := range op.Columns {
		size += perColumn + 2*len(name)
		if v.kind == KindBinary {
			size += (len(v.text) + 2) / 3 * 4
			continue
		}
		size += len(v.text)
		for _, r := range v.text {
			if r < ' ' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029' {
				size += len(`\u0000`) - 1
			}
		}
	}
	return size
}

// storedSize returns the bytes that Azure counts for v, or why it cannot store v.
func (v Value) storedSize() (size int, problem string) {
	switch v.kind {
	case 0:
		return 0, "has no value"
	case KindString:
		n := textLength(v.text)
		if n > MaxTextLength {
			return 0, fmt.Sprintf("is %d characters, over the limit of %d", n, MaxTextLength)
		}
		if !utf8.ValidString(v.text) {
			return 0, "is not valid UTF-8"
		}
		return 4 + 2*n, ""
	case KindBinary:
		if len(v.text) > MaxBinaryBytes {
			return 0, fmt.Sprintf("is %d bytes, over the limit of %d", len(v.text), MaxBinaryBytes)
		}
		return 4 + len(v.text), ""
	case KindGUID:
		if !naming.ValidGUID(v.text) {
			return 0, "is not a GUID in its 36-character form"
		}
	case KindTime:
		year := v.Time().Year()
		if year < 1601 || year > 9999 {
			return 0, fmt.Sprintf("is in the year %d, outside the limit of 1601 to 9999", year)
		}
	}
	return 16, ""
}

// textLength counts UTF-16 units, as Azure does.
func textLength(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
