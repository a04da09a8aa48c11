package driverconfig

import "strings"

// EachSecret visits each single value of a config that may be a credential. Like a driver, it reads keys in any case.
func EachSecret(config map[string]any, visit func(value any, replace func(string))) {
	for _, path := range secretKeys {
		eachBelow(config, path, nil, visit)
	}
}

func eachBelow(value any, path []string, replace func(string), visit func(any, func(string))) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if len(path) == 0 || strings.EqualFold(key, path[0]) {
				eachBelow(inner, path[min(1, len(path)):], func(with string) { value[key] = with }, visit)
			}
		}
	case []any:
		for i, inner := range value {
			eachBelow(inner, path, func(with string) { value[i] = with }, visit)
		}
	default:
		if len(path) == 0 {
			visit(value, replace)
		}
	}
}
