package conf

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pannier-io/pannier/structs/errs"
)

// A comma may only group thousands: humanize would read "1,5G" as 15 GB.
var sizePattern = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?[\s\p{Zs}]*[a-zA-Z]*$`)

// ParseSize reads a number of bytes such as "1024", "10G", "10 GiB" or "1.5Ti".
func ParseSize(text string) (int64, error) {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return 0, nil
	}
	notSize := fmt.Errorf(`%s is not a size; write it like "500MB" or "1.5GiB"`, errs.Quote(text))
	if len(trimmed) > longestWord || !sizePattern.MatchString(trimmed) {
		return 0, notSize
	}
	size, err := humanize.ParseBigBytes(trimmed)
	if err != nil {
		return 0, notSize
	}
	if !size.IsInt64() {
		return 0, fmt.Errorf("%s is too large; the most is %d bytes", errs.Quote(text), int64(math.MaxInt64))
	}
	return size.Int64(), nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return 0, fmt.Errorf(`%s is not a duration; write it like "30s", "5m" or "1h30m"`, errs.Quote(text))
	}
	if d < 0 {
		return 0, fmt.Errorf("%s is negative", errs.Quote(text))
	}
	return d, nil
}
