package harness

import "fmt"

const customers = 1000

// Event is about 200 bytes of JSON, a function of ID alone. Customer is its key.
type Event struct {
	ID       int64  `json:"id"`
	Customer int    `json:"customer"`
	SKU      string `json:"sku"`
	Cents    int64  `json:"cents"`
	Note     string `json:"note"`
}

func newEvent(id int) Event {
	bits := scramble(uint64(id))
	event := Event{
		ID:       int64(id),
		Customer: int(bits % customers),
		SKU:      fmt.Sprintf("sku-%06d", (bits>>10)%1_000_000),
		Cents:    int64((bits >> 30) % 100_000),
	}
	var note []byte
	for range 6 + (bits>>50)%5 {
		bits = scramble(bits)
		note = fmt.Appendf(note, "%016x", bits)
	}
	event.Note = string(note)
	return event
}

// scramble is SplitMix64.
func scramble(seed uint64) uint64 {
	bits := seed + 0x9e3779b97f4a7c15
	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb
	return bits ^ (bits >> 31)
}
