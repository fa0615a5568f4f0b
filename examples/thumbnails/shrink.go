package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/draw"
)

const (
	side      = 128 // of the square that a thumbnail fits in
	maxBytes  = 20 << 20
	maxPixels = 25_000_000
)

// errUnusable is for a photo that no retry can help.
var errUnusable = errors.New("unusable photo")

// shrink returns a PNG of a JPEG, PNG or GIF. It keeps the pixels' own orientation, whatever EXIF says.
func shrink(photo io.Reader, size int64) ([]byte, error) {
	if size > maxBytes {
		return nil, fmt.Errorf("%w: %d bytes is over the limit of %d", errUnusable, size, maxBytes)
	}
	// Read it whole, so that a dropped connection is never taken for a broken image.
	data, err := io.ReadAll(photo)
	if err != nil {
		return nil, err
	}
	// A few bytes can claim gigabytes of pixels, so ask the header before decoding.
	header, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}
	if int64(header.Width)*int64(header.Height) > maxPixels {
		return nil, fmt.Errorf("%w: %d by %d is over the limit of %d pixels", errUnusable, header.Width, header.Height, maxPixels)
	}
	full, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnusable, err)
	}

	width := full.Bounds().Dx()
	height := full.Bounds().Dy()
	longest := max(width, height, side) // a small image keeps its size
	small := image.NewRGBA(image.Rect(0, 0, max(width*side/longest, 1), max(height*side/longest, 1)))
	draw.BiLinear.Scale(small, small.Bounds(), full, full.Bounds(), draw.Src, nil)
	var encoded bytes.Buffer
	err = png.Encode(&encoded, small)
	return encoded.Bytes(), err
}
