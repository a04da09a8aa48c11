package tmpl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/sprig/v3"
)

// Functions are those of Go and of consul-template that a template may use, but for Sprig's.
var Functions = strings.Fields(`
	and call html index slice js len not or print printf println urlquery eq ge gt le lt ne

	datacenters file key keyExists keyOrDefault ls safeLs node nodes service services tree safeTree secret secrets pkiCert
	nomadServices nomadService nomadVarList nomadVarListSafe nomadVar nomadVarExists

	scratch base64Decode base64Encode base64URLDecode base64URLEncode byKey byPort byTag byMeta contains containsAll containsAny
	containsNone containsNotAll env mustEnv envOrDefault executeTemplate explode explodeMap mergeMap mergeMapWithOverride in indent
	loop join trim trimPrefix trimSuffix trimSpace parseBool parseFloat parseInt parseJSON parseUint parseYAML regexReplaceAll
	regexMatch replaceAll sha256Hex md5sum hmacSHA256Hex timestamp toLower toJSON toJSONPretty toUnescapedJSON toUnescapedJSONPretty
	toTitle toTOML toUpper toYAML split splitToMap sockaddr add subtract multiply divide modulo minimum maximum spew_sdump spew_sprintf`)

// Refused are consul-template's other functions, each with the reason.
var Refused = map[string]string{
	"plugin": "it runs a program", "writeToFile": "it writes a file",
	"spew_dump": "use spew_sdump", "spew_printf": "use spew_sprintf",
	"connect": "it belongs to Connect", "caRoots": "it belongs to Connect", "caLeaf": "it belongs to Connect",
	"peerings": "it belongs to federation", "partitions": "it belongs to federation", "exportedServices": "it belongs to federation",
}

var sprigFunctions = sync.OnceValue(sprig.HermeticTxtFuncMap)

func isFunction(name string) bool {
	if own, ok := strings.CutPrefix(name, "sprig_"); ok {
		return sprigFunctions()[own] != nil
	}
	return slices.Contains(Functions, name)
}

func refuseFunctions(names []string) error {
	problems := make([]string, len(names))
	for i, name := range names {
		if problems[i] = fmt.Sprintf("template function %.80q does not exist", name); Refused[name] != "" {
			problems[i] = fmt.Sprintf("template function %q is not supported: %s", name, Refused[name])
		}
	}
	return errors.New(strings.Join(problems, "; "))
}
