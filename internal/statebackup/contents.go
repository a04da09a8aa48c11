package statebackup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

// archiveName is a backup's one file. As one stream, the state is never without its keys, and no key is put on a disk on its way.
const archiveName = "cluster.tar"

// Contents is all that new servers need.
type Contents struct {
	// State is what `operator snapshot save` writes, and Keys what `operator keys export` prints.
	State, Keys []byte
	// Authority is empty unless the cluster signs its agents' certificates.
	Authority tlsutil.Pair
}

type member struct {
	name string
	data *[]byte
}

// members are kept in repositories, so no name ever changes. The last two are where `cluster init -recover` looks.
func (c *Contents) members() []member {
	return []member{{"state.snap", &c.State}, {"keys.json", &c.Keys}, {"tls/ca.pem", &c.Authority.Certificate}, {"tls/ca-key.pem", &c.Authority.Key}}
}

func (c *Contents) pack(at time.Time) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, m := range c.members() {
		if len(*m.data) == 0 {
			continue
		}
		if err := archive.WriteHeader(&tar.Header{Name: m.name, Mode: 0o600, Size: int64(len(*m.data)), ModTime: at.Truncate(time.Second)}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(*m.data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

// unpack passes over a file that a later version has added.
func unpack(r io.Reader) (*Contents, error) {
	c, archive := new(Contents), tar.NewReader(r)
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && (len(c.State) == 0 || len(c.Keys) == 0):
			return nil, errors.New("it lacks the state or the keys")
		case errors.Is(err, io.EOF):
			return c, nil
		case err != nil:
			return nil, err
		}
		for _, m := range c.members() {
			if m.name != header.Name {
				continue
			}
			if *m.data, err = io.ReadAll(archive); err != nil {
				return nil, err
			}
		}
	}
}
