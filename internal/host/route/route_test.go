package route_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// site is an app behind the stand-in for the host, which has only the files of its build.
type site struct {
	router  *front.Router
	handler http.Handler
	files   map[string][]byte
}

// open registers functions, each given as "Name METHOD /path". They answer with their name, path and values.
func open(t *testing.T, functions ...string) (site, error) {
	t.Helper()
	a := runtime.New()
	for _, function := range functions {
		name, pattern, _ := strings.Cut(function, " ")
		runtime.OnHTTP(a, name, pattern, idempotency.Converges("it only answers"), func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Ran", name)
			fmt.Fprintf(w, "%s %s %s%s", name, r.URL.Path, r.PathValue("id"), r.PathValue("rest"))
		})
	}
	m, err := manifest.Of(a)
	if err != nil {
		return site{}, err
	}
	built, err := bundle.New(bundle.Host{}, m, "linux")
	testenv.Must(t, err)
	s := site{files: map[string][]byte{}}
	for path, text := range built.Files {
		name, isFunction := strings.CutSuffix(path, "/function.json")
		if isFunction {
			s.files[name] = text
		}
	}
	s.router, err = front.New(s.files)
	testenv.Must(t, err)
	handler, err := inprocess.Open(a, &services.Services{Store: memory.New()}, io.Discard, io.Discard, zapcore.ErrorLevel)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = handler.Close(context.Background()) })
	s.handler = s.router.Before(handler)
	return s, nil
}

// call returns the function whose key the host would check, and the answer.
func (s site) call(method, target string) (chosen string, answer *httptest.ResponseRecorder) {
	chosen, _ = s.router.Admit(httptest.NewRecorder(), httptest.NewRequest(method, target, nil))
	answer = httptest.NewRecorder()
	s.handler.ServeHTTP(answer, httptest.NewRequest(method, target, nil))
	return chosen, answer
}

func TestTheFunctionThatRunsIsTheOneThatTheHostChose(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	randomFunction := func(i int) string {
		path := []string{"/api"}
		for depth := range 1 + random.IntN(3) {
			parameter := fmt.Sprintf("{p%d}", depth)
			path = append(path, pick("a", "a", "A", "k", "a.k", "é", parameter, parameter, parameter))
		}
		name := pick("a", "B", "z") + pick("a", "Z", "_", "-", "0") + fmt.Sprint(i)
		return name + " " + pick("GET", "GET", "GET", "HEAD") + " " + strings.Join(path, "/") + pick("", "", "", "/{rest...}", "/{$}")
	}
	plain := []string{"a", "a", "A", "k", "K", "a.k", "aak", "x", "%61", "%2561", "a%2Fk", "a%0A", "%C3%A9", "..%5Ca"}
	doubtful := []string{"", ".", "..", "%2e%2e", "%252e%252e", "%E2%84%AA", "%C3%89"} // among them the Kelvin sign, whose lower case is k

	ran, narrowed := 0, 0
	for range 150 {
		var functions []string
		var s site
		for i := range 8 {
			more := slices.Concat(functions, []string{randomFunction(i)})
			opened, err := open(t, more...)
			if err == nil {
				functions = more
				s = opened
			}
		}
		for _, text := range s.files {
			narrowed += strings.Count(string(text), "regex(") + strings.Count(string(text), "minlength(")
		}
		for range 100 {
			segments := []string{pick("/api", "/api", "/API")}
			isPlain := true
			for range 1 + random.IntN(4) {
				segment := pick(plain...)
				if random.IntN(10) == 0 {
					segment = pick(doubtful...)
					isPlain = false
				}
				segments = append(segments, segment)
			}
			target := strings.Join(segments, "/") + pick("", "", "/")
			method := pick("GET", "GET", "HEAD")
			chosen, answer := s.call(method, target)
			got := answer.Header().Get("Ran")
			if got != chosen && (got != "" || isPlain) {
				t.Fatalf("%s %s: the host chose %q, and %q ran, among %q", method, target, chosen, got, functions)
			}
			if got != "" {
				ran++
			}
		}
	}
	if ran < 2000 || narrowed < 10 {
		t.Errorf("only %d requests ran a function, and %d routes were narrowed", ran, narrowed)
	}
}

func TestTheMoreSpecificRouteWinsUnderEitherOrderOfNames(t *testing.T) {
	for _, general := range []string{"Any", "Zany"} {
		s, err := open(t, general+" GET /api/users/{id}", "Mine GET /api/users/me", "News GET /api/users/news.xml",
			general+"File GET /api/files/{rest...}", "List GET /api/files", "Top GET /api/top/{$}")
		testenv.Must(t, err)
		for target, want := range map[string]string{
			"/api/users/me":       "Mine /api/users/me ",
			"/API/Users/ME/":      "Mine /api/users/me ",
			"/api/users/news.xml": "News /api/users/news.xml ",
			"/api/users/newsaxml": general + " /api/users/newsaxml newsaxml",
			"/api/USERS/Meg/":     general + " /api/users/Meg Meg",
			"/api/users/a%2Fb":    general + " /api/users/a%2Fb a%2Fb",
			"/api/users/a%2541":   general + " /api/users/a%41 a%41",
			"/api/users/a%3Fb":    general + " /api/users/a?b a?b",
			"/api/files/":         "List /api/files ",
			"/api/files/a/B/":     general + "File /api/files/a/B/ a/B/",
			"/api/top":            "Top /api/top/ ",
		} {
			chosen, answer := s.call("GET", target)
			if answer.Body.String() != want || !strings.HasPrefix(want, chosen+" ") {
				t.Errorf("%s: the host chose %q, and the answer is %q; want %q", target, chosen, answer.Body, want)
			}
		}
	}
}

func TestRoutesThatTheHostWouldMixUpAreRefused(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{"Any POST /api/{rest...}", "Post POST /api/orders", `rename "Any" so that it sorts after "Post", and add runtime.Formerly("Any")`},
		{"Post POST /api/orders", "Any POST /api/{rest...}", `rename "Any" so that it sorts after "Post"`},
		{"Zany POST /api/{rest...}", "Post POST /api/orders", "<nil>"},
		{"Any GET /api/{rest...}", "Post POST /api/orders", "<nil>"},
		{"Get_all GET /api/{a}/{b}", "GetOne GET /api/x/y", "<nil>"},
		{"Get-all GET /api/{a}/{b}", "GetOne GET /api/x/y", `rename "Get-all"`},
		{"One GET /api/orders", "Two GET /api/Orders", `of function "One"`},
		{"One GET /api/orders", "Two GET /api/orders/{$}", "neither is more specific"},
		{"One GET /api/{a}/x", "Two GET /api/X/{b}", "neither is more specific"},
		{"One GET /api/x", "Two GET /api/{id}/{ID}", "two parameters"},
		{"One GET /api/x", "Two GET /api/a%20b", "malformed"},
		{"One GET /api/x", "Two GET /api/{id:int}", "Go identifier"},
		{"One GET /api/x", "Two GET /api/{rest...}/x", "nothing may follow"},
	} {
		_, err := open(t, c.first, c.second)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s beside %s gave %v, want %s", c.first, c.second, err, c.want)
		}
	}
}
