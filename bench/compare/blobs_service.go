package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
)

// blobService stands in for Blob Storage: one container, whose blobs can be
// listed and deleted, alone or 256 to a batch.
type blobService struct {
	network
	deleted *ledger
}

func (s *blobService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.cross()
	var err error
	switch r.URL.Query().Get("comp") {
	case "list":
		s.list(w, r)
	case "batch":
		err = s.batch(w, r)
	default:
		err = s.delete(r)
		if err == nil {
			w.WriteHeader(http.StatusAccepted)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func (s *blobService) delete(r *http.Request) error {
	name := strings.TrimPrefix(r.URL.Path, "/"+container+"/")
	i, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, "r1/"), ".png"))
	if err != nil || r.Method != http.MethodDelete {
		return fmt.Errorf("cannot %s %s", r.Method, r.URL.Path)
	}
	s.deleted.mark(i)
	return nil
}

func (s *blobService) batch(w http.ResponseWriter, r *http.Request) error {
	_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	var reply bytes.Buffer
	parts := multipart.NewReader(r.Body, params["boundary"])
	answers := multipart.NewWriter(&reply)
	text := bufio.NewReader(nil)
	for id := 0; ; id++ {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || id == 256 {
			return errors.Join(errors.New("a batch is up to 256 requests"), err)
		}
		text.Reset(part)
		request, err := http.ReadRequest(text)
		if err == nil {
			err = s.delete(request)
		}
		if err != nil {
			return err
		}
		answer, _ := answers.CreatePart(textproto.MIMEHeader{"Content-ID": {strconv.Itoa(id)}}) // a Buffer never fails
		_, _ = io.WriteString(answer, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
	}
	_ = answers.Close()
	w.Header().Set("Content-Type", "multipart/mixed; boundary="+answers.Boundary())
	w.WriteHeader(http.StatusAccepted)
	w.Write(reply.Bytes())
	return nil
}

func (s *blobService) list(w http.ResponseWriter, r *http.Request) {
	prefix := r.FormValue("prefix")
	marker := r.FormValue("marker")
	next := ""
	room, _ := strconv.Atoi(r.FormValue("maxresults"))
	page := []byte("<EnumerationResults><Blobs>")
	for i := range s.deleted.times {
		name := blobName(i)
		if s.deleted.times[i].Load() > 0 || name < marker || !strings.HasPrefix(name, prefix) {
			continue
		}
		room--
		if room < 0 {
			next = name
			break
		}
		page = fmt.Appendf(page, "<Blob><Name>%s</Name><Properties><Etag>0x1</Etag></Properties></Blob>", name)
	}
	w.Write(fmt.Appendf(page, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", next))
}
