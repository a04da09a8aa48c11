package volumeapi

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"sync"

	"github.com/pannier-io/pannier/httpapi/rest"
)

// pageCipher hides a provider's page tokens, which are often the ID of the next disk, whoever's that is.
// Its key lasts as long as the process: a provider may void its tokens at any time too.
var pageCipher = sync.OnceValue(func() cipher.AEAD {
	key := make([]byte, 32)
	_, _ = rand.Read(key)          // it never fails
	block, _ := aes.NewCipher(key) // nor do these, with such a key
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
})

func sealPageToken(c *rest.Call, token string) string {
	if token == "" || c.Rights.IsManagement() {
		return token
	}
	return base64.RawURLEncoding.EncodeToString(pageCipher().Seal(nil, nil, []byte(token), nil))
}

func openPageToken(c *rest.Call, token string) (string, error) {
	if token == "" || c.Rights.IsManagement() {
		return token, nil
	}
	plain, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil {
		plain, err = pageCipher().Open(nil, nil, plain, nil)
	}
	if err != nil {
		return "", rest.Invalid("next_token is not one that this leader gave out: start the list again")
	}
	return string(plain), nil
}
