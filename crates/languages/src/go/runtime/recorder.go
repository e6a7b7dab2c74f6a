// Records what probed code does during tests. It is compiled into the project's package, so it keeps to what the
// oldest Go offers, and each of its names starts with `sb`. No variable has an initial value, since that could change
// the order in which the package's own variables get theirs.

package probed

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
	"unsafe"
)

const (
	sbFolder       = "$folder"
	sbMostSites    = 1 << 18
	sbMostTargets  = 1 << 12
	sbTimeToRecord = 50 * time.Millisecond
	sbMostSteps    = 200000
	sbMostTokens   = 4000
	sbDeepest      = 40
	// The main goroutine, a test's and a subtest's.
	sbQuietGoroutines = 3
)

var (
	sbHasRun [sbMostSites]uint32
	sbCalls  [sbMostTargets]uint32
	// The microseconds that recording each function's calls has taken.
	sbSpent [sbMostTargets]uint32

	// Guards the variables below it.
	sbLock    sync.Mutex
	sbTargets map[int]reflect.Value
	sbFiles   map[string][]interface{}
	// The sites that the driver's current call has run.
	sbSites map[int]bool
	sbSteps int

	sbIsDriver bool
)

// sbGiveUp is the panic that ends a call which takes too many steps, or the copying of a value that is too large.
type sbGiveUp struct{}

// sbRegister is given a probed file's functions by their numbers, and a nil pointer to each of its types.
func sbRegister(file string, functions map[int]interface{}, types ...interface{}) {
	sbLock.Lock()
	defer sbLock.Unlock()
	if sbTargets == nil {
		sbTargets = map[int]reflect.Value{}
		sbFiles = map[string][]interface{}{}
	}
	sbFiles[file] = types
	for number, function := range functions {
		sbTargets[number] = reflect.ValueOf(function)
	}
}

func sbHit(site int) bool {
	if sbIsDriver {
		sbStep(site)
	} else if site >= sbMostSites || atomic.LoadUint32(&sbHasRun[site]) == 0 {
		atomic.StoreUint32(&sbHasRun[site%sbMostSites], 1)
		sbWrite("ran", site, sbTestedFolder())
	}
	return true
}

func sbStep(site int) {
	sbLock.Lock()
	defer sbLock.Unlock()
	sbSites[site] = true
	sbSteps++
	if sbSteps > sbMostSteps {
		panic(sbGiveUp{})
	}
}

// sbTestedFolder returns the package whose tests are running, as a path in the repository. Tests start in its folder.
func sbTestedFolder() string {
	_, file, _, _ := runtime.Caller(0)
	root := strings.TrimSuffix(filepath.Dir(file), sbFolder)
	current, _ := os.Getwd()
	folder, _ := filepath.Rel(root, current)
	// A test has gone elsewhere, unless its program is named after this folder.
	if folder != "." && filepath.Base(os.Args[0]) != filepath.Base(folder)+".test" {
		return ""
	}
	return folder
}

func sbWrite(kind string, number int, value string) {
	file, err := os.OpenFile(sbRecordsPath(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0600)
	if err == nil {
		fmt.Fprintf(file, "%d %s %d %s\n", os.Getpid(), kind, number, value)
		file.Close()
	}
}

var sbRecords struct {
	once sync.Once
	path string
}

// sbRecordsPath is first called before any test can change the environment.
func sbRecordsPath() string {
	sbRecords.once.Do(func() { sbRecords.path = filepath.Join(os.TempDir(), "$notes") })
	return sbRecords.path
}

func init() {
	sbRecordsPath()
}

// sbWants says whether to record this call: each of the first ones, and then ever fewer.
func sbWants(number int) bool {
	count := atomic.AddUint32(&sbCalls[number%sbMostTargets], 1)
	spent := time.Duration(atomic.LoadUint32(&sbSpent[number%sbMostTargets])) * time.Microsecond
	return !sbIsDriver && (count < 20 || spent < sbTimeToRecord) && (count < 200 || count%(count/50) == 0)
}

func sbRecord(number int, arguments ...interface{}) {
	start := time.Now()
	defer func() {
		atomic.AddUint32(&sbSpent[number%sbMostTargets], uint32(time.Since(start)/time.Microsecond))
		// Nothing that goes wrong here may reach the test.
		_ = recover()
	}()
	sbLock.Lock()
	function := sbTargets[number]
	sbLock.Unlock()
	values := make([]reflect.Value, len(arguments))
	for index, argument := range arguments {
		values[index] = reflect.New(function.Type().In(index)).Elem()
		if argument != nil {
			values[index].Set(reflect.ValueOf(argument))
		}
	}
	encoder := sbEncoder{isForReplay: true}
	encoder.tuple(values)
	sbWrite("call", number, encoder.text())
}

func sbHex(text string) string {
	return hex.EncodeToString([]byte(text))
}

// sbTypeName returns the name that a type has within this package.
func sbTypeName(of reflect.Type) string {
	own := strings.TrimSuffix(reflect.TypeOf(sbGiveUp{}).String(), "sbGiveUp")
	name := " " + strings.Replace(of.String(), "interface {}", "interface{}", -1)
	for _, before := range []string{" ", "*", "]", "["} {
		name = strings.Replace(name, before+own, before, -1)
	}
	return name[1:]
}

// sbExposed returns an addressable value that may be read and set even if it is an unexported field.
func sbExposed(value reflect.Value) reflect.Value {
	if value.CanAddr() {
		return reflect.NewAt(value.Type(), unsafe.Pointer(value.UnsafeAddr())).Elem()
	}
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	return copied
}

// sbBelongsToProcess says whether values of a type mean nothing in another process, as locks and open files do.
func sbBelongsToProcess(of reflect.Type) bool {
	switch of.PkgPath() {
	case "sync", "os", "net", "log", "reflect", "runtime", "testing":
		return of.Kind() == reflect.Struct
	}
	return of.Kind() == reflect.Ptr && of.Elem().Kind() == reflect.Struct && sbBelongsToProcess(of.Elem())
}

func sbIsBytes(of reflect.Type) bool {
	return of.Kind() == reflect.Slice && of.Elem() == reflect.TypeOf(byte(0))
}

func sbIsTime(of reflect.Type) bool {
	return of == reflect.TypeOf(time.Time{})
}

func sbIsContext(of reflect.Type) bool {
	return of == reflect.TypeOf((*context.Context)(nil)).Elem()
}

func sbFieldName(field reflect.StructField) string {
	if field.PkgPath != "" {
		return "-" + field.Name
	}
	return field.Name
}

type sbAddress struct {
	at uintptr
	of reflect.Type
}

// sbEncoder turns values into tokens. It panics if there are too many.
type sbEncoder struct {
	isForReplay bool
	tokens      []string
	depth       int
	ids         map[sbAddress]int
}

func (e *sbEncoder) text() string {
	return strings.Join(e.tokens, " ")
}

func (e *sbEncoder) token(token string) {
	if len(e.tokens) > sbMostTokens || len(token) > 200000 {
		panic(sbGiveUp{})
	}
	e.tokens = append(e.tokens, token)
}

func (e *sbEncoder) atom(code string) {
	e.token("x" + sbHex(code) + ":" + sbHex(code))
}

func (e *sbEncoder) group(kind string, id int, label string, addItems func()) {
	if e.depth > sbDeepest {
		panic(sbGiveUp{})
	}
	e.token(fmt.Sprintf("[%s:%d:%s", kind, id, sbHex(label)))
	e.depth++
	addItems()
	e.depth--
	e.token("]")
}

func (e *sbEncoder) tuple(values []reflect.Value) {
	e.group("tuple", 0, "", func() {
		for _, value := range values {
			e.add(value)
		}
	})
}

func (e *sbEncoder) add(value reflect.Value) {
	value = sbExposed(value)
	of := value.Type()
	switch kind := of.Kind(); {
	case sbBelongsToProcess(of):
		e.token("?")
	case sbIsContext(of):
		e.atom("context.Background()")
	case sbIsTime(of):
		moment := value.Interface().(time.Time)
		e.atom(fmt.Sprintf("time.Unix(%d, %d).UTC()", moment.Unix(), moment.Nanosecond()))
	case kind == reflect.Bool:
		e.token(strconv.FormatBool(value.Bool())[:1])
	case kind >= reflect.Int && kind <= reflect.Int64:
		e.token("i" + strconv.FormatInt(value.Int(), 10))
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		e.token("i" + strconv.FormatUint(value.Uint(), 10))
	case kind == reflect.Float32 || kind == reflect.Float64:
		e.token("d" + strconv.FormatFloat(value.Float(), 'g', -1, of.Bits()))
	case kind == reflect.String && !utf8.ValidString(value.String()):
		e.group("new", 0, sbTypeName(of), func() { e.token("b" + sbHex(value.String())) })
	case kind == reflect.String:
		e.token("s" + sbHex(value.String()))
	case sbIsBytes(of):
		e.token("b" + hex.EncodeToString(value.Bytes()))
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		e.addCollection(value)
	case kind == reflect.Struct:
		e.addStruct(value)
	case kind == reflect.Ptr:
		e.addPointer(value)
	case kind == reflect.Interface && !value.IsNil():
		e.addWithType(value.Elem())
	case (kind == reflect.Interface || kind == reflect.Func || kind == reflect.Chan) && value.IsNil():
		e.token("n")
	default:
		e.token("?")
	}
}

func (e *sbEncoder) addCollection(value reflect.Value) {
	kinds := map[reflect.Kind]string{reflect.Slice: "list", reflect.Array: "tuple", reflect.Map: "map"}
	// As an outcome, nil is no different from empty.
	if e.isForReplay && value.Kind() != reflect.Array && value.IsNil() {
		e.token("n")
		return
	}
	e.group(kinds[value.Kind()], 0, sbTypeName(value.Type()), func() {
		if value.Kind() == reflect.Map {
			for entries := value.MapRange(); entries.Next(); {
				e.add(entries.Key())
				e.add(entries.Value())
			}
			return
		}
		for index := 0; index < value.Len(); index++ {
			e.add(value.Index(index))
		}
	})
}

func (e *sbEncoder) addStruct(value reflect.Value) {
	of := value.Type()
	for index := 0; index < of.NumField(); index++ {
		// To read what another goroutine is writing can end the process.
		isShared := strings.HasPrefix(strings.TrimPrefix(of.Field(index).Type.String(), "*"), "sync.")
		if isShared && e.isForReplay && runtime.NumGoroutine() > sbQuietGoroutines {
			panic(sbGiveUp{})
		}
	}
	e.group("object", 0, sbTypeName(of), func() {
		for index := 0; index < of.NumField(); index++ {
			if of.Field(index).Name != "_" {
				e.token("s" + sbHex(sbFieldName(of.Field(index))))
				e.add(value.Field(index))
			}
		}
	})
}

func (e *sbEncoder) addPointer(pointer reflect.Value) {
	label := sbTypeName(pointer.Type())
	if pointer.IsNil() {
		e.group("optional", 0, label, func() {})
		return
	}
	address := sbAddress{pointer.Pointer(), pointer.Type()}
	if id, isKnown := e.ids[address]; isKnown {
		e.token("^" + strconv.Itoa(id))
		return
	}
	if e.ids == nil {
		e.ids = map[sbAddress]int{}
	}
	e.ids[address] = len(e.ids) + 1
	e.group("optional", len(e.ids), label, func() { e.add(pointer.Elem()) })
	// Two outcomes may share their parts differently and still be the same, so only a cycle is kept.
	if !e.isForReplay {
		delete(e.ids, address)
	}
}

// addWithType adds what an interface holds. Where its tokens would not show its type, they go inside a conversion.
func (e *sbEncoder) addWithType(value reflect.Value) {
	name := sbTypeName(value.Type())
	isLiteral := name == "bool" || name == "int" || name == "float64" || name == "string"
	isLabelled := value.Kind() == reflect.Ptr || value.Kind() == reflect.Struct && !sbIsTime(value.Type())
	if isLiteral || isLabelled {
		e.add(value)
	} else {
		e.group("new", 0, name, func() { e.add(value) })
	}
}
