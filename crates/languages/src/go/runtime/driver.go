// Calls the probed functions on request. It is a test file, so that the project's own command builds and starts it.

package probed

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const (
	sbTimeForCall = 1500 * time.Millisecond
	// An exit status that the project's own code is unlikely to use.
	sbNoMoreRequests = 93
)

// The types that an interface may hold, by name.
var sbTypes map[string]reflect.Type

// A child does the work, so that a crash costs one answer. It has no test of its own, so no report shows it.
func init() {
	if _, isOurTurn := sbFiles[os.Getenv("SWITCHBACK_DRIVER_FILE")]; !isOurTurn {
		return
	}
	replies, err := os.OpenFile(filepath.Join(os.Getenv("SWITCHBACK_DRIVER"), "replies"), os.O_WRONLY, 0)
	if err != nil {
		return
	}
	if greeting := os.Getenv("SWITCHBACK_GREETING"); greeting != "" {
		fmt.Fprintln(replies, greeting)
		sbServe(replies)
		os.Exit(sbNoMoreRequests)
	}
	for greeting := "ready"; ; greeting = "stuck" {
		child := exec.Command(os.Args[0])
		child.Env = append(os.Environ(), "SWITCHBACK_GREETING="+greeting)
		_ = child.Run()
		if child.ProcessState == nil || child.ProcessState.ExitCode() == sbNoMoreRequests {
			os.Exit(0)
		}
	}
}

func sbServe(replies io.Writer) {
	requests, _ := os.Open(filepath.Join(os.Getenv("SWITCHBACK_DRIVER"), "requests"))
	printed := filepath.Join(os.TempDir(), fmt.Sprint("switchback-printed-", os.Getpid()))
	os.Stdout, _ = os.OpenFile(printed, os.O_APPEND|os.O_CREATE|os.O_RDWR, 0600)
	debug.SetMaxStack(64 << 20)
	sbSites = map[int]bool{}
	sbIsDriver = true
	sbLearnTypes()
	lines := bufio.NewReader(requests)
	for {
		request, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		watchdog := time.AfterFunc(sbTimeForCall, func() { os.Exit(1) })
		reply := sbAnswer(strings.Fields(request))
		watchdog.Stop()
		fmt.Fprintln(replies, reply)
	}
}

func sbLearnTypes() {
	sbTypes = map[string]reflect.Type{}
	common := []interface{}{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), 0.0, time.Time{}, time.Second, map[string]interface{}{}, map[string]string{}, map[string]int{},
		bytes.Buffer{}, bytes.Reader{}, strings.Reader{}, fmt.Errorf(""),
	}
	for _, types := range sbFiles {
		common = append(common, types...)
	}
	for _, value := range common {
		sbLearnType(reflect.TypeOf(value))
	}
	for _, function := range sbTargets {
		for index := 0; index < function.Type().NumIn(); index++ {
			sbLearnType(function.Type().In(index))
		}
	}
}

func sbLearnType(of reflect.Type) {
	if sbTypes[sbTypeName(of)] != nil {
		return
	}
	sbTypes[sbTypeName(of)] = of
	switch of.Kind() {
	case reflect.Ptr, reflect.Slice, reflect.Array, reflect.Map:
		sbLearnType(of.Elem())
	case reflect.Struct:
		for index := 0; index < of.NumField(); index++ {
			sbLearnType(of.Field(index).Type)
		}
	}
}

// sbTypeNamed returns nil if the type is not known.
func sbTypeNamed(name string) reflect.Type {
	for prefix, wrap := range map[string]func(reflect.Type) reflect.Type{"*": reflect.PtrTo, "[]": reflect.SliceOf} {
		if strings.HasPrefix(name, prefix) && sbTypeNamed(name[len(prefix):]) != nil {
			return wrap(sbTypeNamed(name[len(prefix):]))
		}
	}
	return sbTypes[name]
}

func sbAnswer(request []string) (reply string) {
	// Whatever cannot be built or copied panics.
	defer func() {
		if recover() != nil {
			reply = "unfit"
		}
	}()
	number, _ := strconv.Atoi(request[0])
	function := sbTargets[number]
	if request[1] == "sample" {
		return sbSampleArguments(function.Type())
	}
	decoder := sbDecoder{tokens: request[2:], pointers: map[string]reflect.Value{}}
	arguments := make([]reflect.Value, function.Type().NumIn())
	for index := range arguments {
		arguments[index] = decoder.value(function.Type().In(index))
	}
	sbResetSteps()
	_ = os.Stdout.Truncate(0)
	status, result := sbCall(function, arguments)
	sites, steps := sbResetSteps()
	if steps > sbMostSteps {
		return "stuck"
	} else if status == "failed" && decoder.hasGaps {
		return "unfit"
	}
	printed := make([]byte, 4096)
	length, _ := os.Stdout.ReadAt(printed, 0)
	encoder := sbEncoder{}
	encoder.group("tuple", 0, "", func() {
		if len(result) == 1 {
			encoder.add(result[0])
		} else {
			encoder.tuple(result)
		}
		encoder.tuple(arguments)
		encoder.token("s" + hex.EncodeToString(printed[:length]))
	})
	// A result that cannot be seen would pass for the same on both sides.
	if encoder.tokens[1] == "?" {
		return "unfit"
	}
	return status + " " + sites + " " + encoder.text()
}

// sbResetSteps returns the sites that have run since it was last called, and the count of steps.
func sbResetSteps() (string, int) {
	sbLock.Lock()
	defer sbLock.Unlock()
	var sites []string
	for site := range sbSites {
		sites = append(sites, strconv.Itoa(site))
	}
	steps := sbSteps
	sbSites = map[int]bool{}
	sbSteps = 0
	return strings.Join(sites, ","), steps
}

// sbCall returns the results without a last `error`, or else the name of the error.
func sbCall(function reflect.Value, arguments []reflect.Value) (status string, results []reflect.Value) {
	named := func(name string) []reflect.Value { return []reflect.Value{reflect.ValueOf(name)} }
	defer func() {
		cause := recover()
		if _, isFault := cause.(runtime.Error); isFault {
			status, results = "failed", named("panic: runtime error")
		} else if status == "" {
			status, results = "rejected", named("panic")
		}
	}()
	if function.Type().IsVariadic() {
		results = function.CallSlice(arguments)
	} else {
		results = function.Call(arguments)
	}
	last := len(results) - 1
	if last < 0 || results[last].Type() != reflect.TypeOf((*error)(nil)).Elem() {
		return "returned", results
	} else if results[last].IsNil() {
		return "returned", results[:last]
	}
	// How an error is worded or wrapped is not part of the outcome.
	name := strings.TrimPrefix(sbTypeName(results[last].Elem().Type()), "*")
	if strings.HasPrefix(name, "errors.") || strings.HasPrefix(name, "fmt.") {
		name = "error"
	}
	return "rejected", named(name)
}

func sbSampleArguments(function reflect.Type) string {
	encoder := sbEncoder{}
	var arguments []reflect.Value
	for index := 0; index < function.NumIn(); index++ {
		arguments = append(arguments, sbSample(function.In(index), 0))
	}
	encoder.tuple(arguments)
	return encoder.text()
}

// sbSample returns a value that any caller could make. Unexported fields keep their zero values.
func sbSample(of reflect.Type, depth int) reflect.Value {
	value := reflect.New(of).Elem()
	switch kind := of.Kind(); {
	case depth > 5 || sbBelongsToProcess(of):
	case sbIsTime(of):
		value.Set(reflect.ValueOf(time.Unix(1000000, 0)))
	case kind >= reflect.Int && kind <= reflect.Float64:
		value.Set(reflect.ValueOf(1).Convert(of))
	case kind == reflect.String || sbIsBytes(of) || kind == reflect.Interface && of.NumMethod() == 0:
		value.Set(reflect.ValueOf("a").Convert(of))
	case kind == reflect.Slice:
		value.Set(reflect.Append(value, sbSample(of.Elem(), depth+1)))
	case kind == reflect.Map:
		value.Set(reflect.MakeMap(of))
		value.SetMapIndex(sbSample(of.Key(), depth+1), sbSample(of.Elem(), depth+1))
	case kind == reflect.Ptr:
		value.Set(sbSample(of.Elem(), depth+1).Addr())
	case kind == reflect.Struct:
		for index := 0; index < of.NumField(); index++ {
			if value.Field(index).CanSet() {
				value.Field(index).Set(sbSample(of.Field(index).Type, depth+1))
			}
		}
	}
	return value
}

// sbDecoder turns tokens into values. It panics if they do not fit the type.
type sbDecoder struct {
	tokens   []string
	pointers map[string]reflect.Value
	// Whether something that could not be copied was left at its zero value.
	hasGaps bool
}

func sbRequire(fits bool) {
	if !fits {
		panic(sbGiveUp{})
	}
}

func sbUnhex(digits string) string {
	text, err := hex.DecodeString(digits)
	sbRequire(err == nil)
	return string(text)
}

func (d *sbDecoder) next() string {
	token := d.tokens[0]
	d.tokens = d.tokens[1:]
	return token
}

// hasItem says whether the open group goes on. If not, it closes it.
func (d *sbDecoder) hasItem() bool {
	if d.tokens[0] == "]" {
		d.next()
		return false
	}
	return true
}

func (d *sbDecoder) skip() {
	if d.next()[0] == '[' {
		for d.hasItem() {
			d.skip()
		}
	}
}

func (d *sbDecoder) value(of reflect.Type) reflect.Value {
	value := reflect.New(of).Elem()
	d.fill(value)
	return value
}

func (d *sbDecoder) fill(value reflect.Value) {
	of := value.Type()
	switch token := d.tokens[0]; {
	case token == "n":
		d.next()
		sbRequire(value.IsNil())
	case token == "?":
		d.next()
		d.hasGaps = d.hasGaps || of.PkgPath() != "sync"
	case token[0] == '^':
		value.Set(d.pointers[d.next()[1:]])
	case sbIsContext(of):
		d.skip()
		value.Set(reflect.ValueOf(context.Background()))
	case of.Kind() == reflect.Interface:
		d.fillInterface(value)
	case token[0] == '[':
		d.fillGroup(value, strings.Split(d.next()[1:], ":"))
	default:
		sbFillScalar(value, d.next())
	}
}

func sbFillScalar(value reflect.Value, token string) {
	var err error
	switch kind := value.Kind(); {
	case token == "t" || token == "f":
		value.SetBool(token == "t")
	case token[0] == 's' || token[0] == 'b' && kind == reflect.String:
		value.SetString(sbUnhex(token[1:]))
	case token[0] == 'b':
		value.SetBytes([]byte(sbUnhex(token[1:])))
	case token[0] == 'x':
		var seconds, nanoseconds int64
		_, err = fmt.Sscanf(sbUnhex(strings.Split(token, ":")[1]), "time.Unix(%d, %d)", &seconds, &nanoseconds)
		value.Set(reflect.ValueOf(time.Unix(seconds, nanoseconds).UTC()))
	case kind == reflect.Float32 || kind == reflect.Float64:
		var number float64
		number, err = strconv.ParseFloat(token[1:], value.Type().Bits())
		value.SetFloat(number)
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		var number uint64
		number, err = strconv.ParseUint(token[1:], 10, value.Type().Bits())
		value.SetUint(number)
	default:
		var number int64
		number, err = strconv.ParseInt(token[1:], 10, value.Type().Bits())
		value.SetInt(number)
	}
	sbRequire(err == nil)
}

func (d *sbDecoder) fillInterface(value reflect.Value) {
	token := d.tokens[0]
	name := map[byte]string{'t': "bool", 'f': "bool", 'i': "int", 'd': "float64", 's': "string"}[token[0]]
	if token[0] == '[' {
		name = sbUnhex(strings.Split(token, ":")[2])
	}
	of := sbTypeNamed(name)
	if of == nil {
		d.skip()
		d.hasGaps = true
	} else if strings.HasPrefix(token, "[new:") {
		d.next()
		value.Set(d.value(of))
		sbRequire(!d.hasItem())
	} else {
		value.Set(d.value(of))
	}
}

// fillGroup is given the group's kind, id and label.
func (d *sbDecoder) fillGroup(value reflect.Value, heading []string) {
	of := value.Type()
	switch heading[0] {
	case "list":
		value.Set(reflect.MakeSlice(of, 0, 0))
		for d.hasItem() {
			value.Set(reflect.Append(value, d.value(of.Elem())))
		}
		// Spare room would let the function slice beyond the end.
		value.SetCap(value.Len())
	case "tuple":
		for index := 0; index < value.Len(); index++ {
			d.fill(value.Index(index))
		}
		sbRequire(!d.hasItem())
	case "map":
		value.Set(reflect.MakeMap(of))
		for d.hasItem() {
			key := d.value(of.Key())
			value.SetMapIndex(key, d.value(of.Elem()))
		}
	case "new":
		d.fill(value)
		sbRequire(!d.hasItem())
	case "optional":
		if d.hasItem() {
			value.Set(reflect.New(of.Elem()))
			d.pointers[heading[1]] = value
			d.fill(value.Elem())
			sbRequire(!d.hasItem())
		}
	default:
		d.fillStruct(value)
	}
}

// fillStruct ignores the fields that this version of the type lacks, but needs all that it has.
func (d *sbDecoder) fillStruct(value reflect.Value) {
	missing := map[string]int{}
	for index := 0; index < value.NumField(); index++ {
		missing[sbFieldName(value.Type().Field(index))] = index
	}
	delete(missing, "-_")
	for d.hasItem() {
		name := sbUnhex(d.next()[1:])
		if index, isKnown := missing[name]; isKnown {
			d.fill(sbExposed(value.Field(index)))
			delete(missing, name)
		} else {
			d.skip()
		}
	}
	sbRequire(len(missing) == 0)
}
