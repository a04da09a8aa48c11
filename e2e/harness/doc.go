// Package harness gives a test a running cluster of the real binary, with a
// provider behind the plugin "test". When the test ends it stops every job and
// checks that no rule was broken, no volume had two writers, and no claim,
// attachment or mount is left.
//
// PANNIER_TEST_BINARY names a binary to use in place of a fresh build, such as
// one built with -race. PANNIER_TEST_KEEP=1 keeps each cluster's folder.
package harness
