package main

import (
	"bytes"
	"net"
	"net/url"
	"time"
)

// oneWay is half of a round trip to a distant store.
const oneWay = 5 * time.Millisecond

// distance returns the URL of the same database, behind a relay that delays every packet.
func (t *trial) distance(database string) (string, error) {
	u, err := url.Parse(database)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	t.closers.Add(listener.Close)
	go func(address string) {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				continue
			}
			go delay(near, far)
			go delay(far, near)
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String(), nil
}

func delay(from, to net.Conn) {
	type packet struct {
		due  time.Time
		data []byte
	}
	packets := make(chan packet, 256)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the other direction finds a broken connection
		}
	}()
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		packets <- packet{time.Now().Add(oneWay), bytes.Clone(buffer[:n])}
	}
}
