// Package logs gets each log line to the host exactly once. The host attaches a
// line to its invocation only if it comes in a successful reply, and then records it
// as information, whatever it says. So the lines of an invocation that fails, or that
// logs a warning or an error, go to the console instead. Secrets are taken out of every line.
package logs

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/internal/config/redact"
)

// maxHeldBytes bounds what one invocation holds. Later lines go to the console.
const maxHeldBytes = 256 << 10

// Console writes one JSON object per line. The host takes standard error for
// trouble, so only warnings and errors go there.
type Console struct {
	level   zapcore.Level
	encoder zapcore.Encoder

	mu             sync.Mutex
	stdout, stderr io.Writer
}

// NewConsole returns a console that keeps lines of the level and above.
func NewConsole(stdout, stderr io.Writer, level zapcore.Level) *Console {
	return &Console{level: level, stdout: stdout, stderr: stderr, encoder: zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		LevelKey: "level", TimeKey: "time", MessageKey: "msg", NameKey: "logger", StacktraceKey: "stack",
		EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeTime: zapcore.ISO8601TimeEncoder, EncodeDuration: zapcore.StringDurationEncoder,
	})}
}

// Logger returns a logger that writes straight to the console.
func (c *Console) Logger() *zap.Logger { return (&Held{console: c, released: true}).Logger() }

// Hold starts collecting one invocation's lines.
func (c *Console) Hold() *Held { return &Held{console: c} }

// warn is the word that makes the host record a line of standard error as a warning. An
// error line has its first letter escaped, which leaves the meaning of the JSON as it was.
var warn = regexp.MustCompile(`(?i)warn`)

func (c *Console) write(l line) {
	if l.level >= zapcore.ErrorLevel {
		l.text = warn.ReplaceAllStringFunc(l.text, func(word string) string { return fmt.Sprintf(`\u%04x%s`, word[0], word[1:]) })
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	out := c.stdout
	if l.level >= zapcore.WarnLevel {
		out = c.stderr
	}
	_, _ = io.WriteString(out, l.text) // There is nowhere left to report it.
}

type line struct {
	level zapcore.Level
	text  string
}

// Held is the lines of an invocation whose fate is not known yet.
type Held struct {
	console *Console

	mu       sync.Mutex
	lines    []line
	size     int
	released bool
}

// Logger returns a logger that writes here. Its Fatal panics, since exiting
// would take every other invocation along.
func (h *Held) Logger() *zap.Logger {
	return zap.New(&core{Level: h.console.level, encoder: h.console.encoder, held: h}, zap.WithFatalHook(zapcore.WriteThenPanic))
}

// Reply offers the lines to send, and writes them to the console if it fails.
// Later lines go straight there.
func (h *Held) Reply(send func(lines []string) error) {
	lines := h.release()
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = strings.TrimSuffix(l.text, "\n")
	}
	err := send(texts)
	if err != nil {
		h.spill(lines)
	}
}

// Spill writes the lines, and all later ones, to the console.
func (h *Held) Spill() { h.spill(h.release()) }

func (h *Held) spill(lines []line) {
	for _, l := range lines {
		h.console.write(l)
	}
}

func (h *Held) release() []line {
	h.mu.Lock()
	defer h.mu.Unlock()
	lines := h.lines
	h.lines = nil
	h.released = true
	return lines
}

func (h *Held) write(l line) {
	if l.level >= zapcore.WarnLevel {
		h.Spill() // The earlier lines go first, so that the order is kept.
	}
	h.mu.Lock()
	h.size += len(l.text)
	hold := !h.released && h.size <= maxHeldBytes
	if hold {
		h.lines = append(h.lines, l)
	}
	h.mu.Unlock()
	if !hold {
		h.console.write(l)
	}
}

// core is zapcore's own, except that the writer learns each line's level.
type core struct {
	zapcore.Level
	encoder zapcore.Encoder
	held    *Held
}

func (c *core) With(fields []zapcore.Field) zapcore.Core {
	child := &core{Level: c.Level, encoder: c.encoder.Clone(), held: c.held}
	for _, f := range fields {
		f.AddTo(child.encoder)
	}
	return child
}

func (c *core) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(e.Level) {
		return checked.AddCore(e, c)
	}
	return checked
}

func (c *core) Write(e zapcore.Entry, fields []zapcore.Field) error {
	text, err := c.encoder.EncodeEntry(e, fields)
	if err != nil {
		return err
	}
	defer text.Free()
	c.held.write(line{e.Level, redact.Text(text.String())})
	return nil
}

func (*core) Sync() error { return nil }
