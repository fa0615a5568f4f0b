// Recipes is the code of docs/reference/recipes.md. Each file is one recipe.
package main

import (
	"encoding/json"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

func main() { newApp().Main() }

func newApp() *runtime.App {
	app := runtime.New()
	for _, register := range []func(*runtime.App){
		registerScan, registerNewest, registerEmit, registerUpcast, registerDebounce, registerRecur, registerStartOnce, registerLimit,
		registerMiddleware, registerUnique, registerIndex, registerTransfer, registerBackfill, registerErase,
	} {
		register(app)
	}
	return app
}

// answer sends a result as JSON, or else asks the client to try again.
func answer[T any](w http.ResponseWriter, r *http.Request, result T, err error) {
	if err != nil {
		onceward.Slog(r.Context()).Error("the request failed", "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result) // it fails only if the client has gone
}
