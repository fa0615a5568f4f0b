package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/onceward/onceward"
)

// provider is the card provider's HTTP API.
type provider struct {
	url, key string
	client   *http.Client
}

// charge sorts what can happen into the three things that Once tells apart:
//
//   - a definite answer, a decline too, is a result;
//   - proof that nothing was charged is NotHappened, and is tried again;
//   - any other error may hide a charge, and leaves the payment for a person.
func (p provider) charge(ctx context.Context, key string, r Request) (Payment, error) {
	request, err := p.newRequest(ctx, key, r)
	if err != nil {
		return Payment{}, onceward.NotHappened(err)
	}
	response, err := p.client.Do(request)
	failed, ok := errors.AsType[*net.OpError](err)
	if ok && failed.Op == "dial" {
		return Payment{}, onceward.NotHappened(err)
	}
	if err != nil {
		return Payment{}, err
	}
	defer response.Body.Close()

	var answer struct{ ID, Reason string }
	err = json.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&answer)
	payment := Payment{OrderID: r.OrderID, Cents: r.Cents, Currency: r.Currency}
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
		payment.ChargeID = answer.ID
		if answer.ID == "" {
			return Payment{}, errors.Join(errors.New("the provider accepted the charge, but gave no id"), err)
		}
		return payment, nil
	case http.StatusPaymentRequired, http.StatusBadRequest: // the same card would fare no better
		payment.Declined = cmp.Or(answer.Reason, "no reason given")
		return payment, nil
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests:
		return Payment{}, onceward.NotHappened(fmt.Errorf("the provider turned the request away with status %d", response.StatusCode))
	}
	return Payment{}, fmt.Errorf("the provider answered with status %d", response.StatusCode)
}

func (p provider) newRequest(ctx context.Context, key string, r Request) (*http.Request, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+"/charges", bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "https" && request.URL.Scheme != "http" {
		return nil, errors.New("set PAYMENTS_API_URL to the provider's address, such as https://api.example.com")
	}
	request.Header.Set("Authorization", "Bearer "+p.key)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", key) // with this, a person can safely ask for it again
	return request, nil
}
