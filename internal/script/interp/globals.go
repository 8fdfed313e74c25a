package interp

import (
	"crypto/md5"
	"crypto/rand"
	_ "embed" // for the prelude
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/dop251/goja"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

//go:embed prelude.js
var preludeSource string

var prelude = sync.OnceValue(func() *goja.Program { return goja.MustCompile("prelude", preludeSource, true) })

// boxed is a BSON value that JavaScript has no type for. It cannot be changed.
type boxed struct {
	r *runtime
	v document.Value
}

func (b *boxed) Keys() []string {
	if b.v.Type() == document.TypeTimestamp {
		return []string{"t", "i"}
	}
	return nil
}

func (b *boxed) Get(name string) goja.Value {
	if !b.Has(name) {
		return nil
	}
	seconds, increment := b.v.Timestamp()
	if name == "t" {
		return b.r.vm.ToValue(seconds)
	}
	return b.r.vm.ToValue(increment)
}

func (b *boxed) Has(name string) bool {
	return b.v.Type() == document.TypeTimestamp && (name == "t" || name == "i")
}
func (b *boxed) Set(string, goja.Value) bool { return false }
func (b *boxed) Delete(string) bool          { return false }

func (r *runtime) box(v document.Value) *goja.Object {
	o := r.vm.NewDynamicObject(&boxed{r, v})
	if prototype, ok := r.prototypes[v.Type()]; ok {
		check(o.SetPrototype(prototype))
	}
	return o
}

func unbox(v goja.Value) (document.Value, bool) {
	if o, ok := v.(*goja.Object); ok && o.ExportType() == boxedType {
		return o.Export().(*boxed).v, true
	}
	return document.Missing, false
}

// boxedTypes names the classes that the prelude defines.
var boxedTypes = map[string]document.Type{
	"NumberInt": document.TypeInt32, "NumberLong": document.TypeInt64, "NumberDecimal": document.TypeDecimal,
	"ObjectId": document.TypeObjectID, "BinData": document.TypeBinary, "Timestamp": document.TypeTimestamp,
	"MinKey": document.TypeMinKey, "MaxKey": document.TypeMaxKey,
}

func (r *runtime) installGlobals() {
	global := func(name string) *goja.Object { return r.vm.Get(name).ToObject(r.vm) }
	r.date, r.regExp, r.errorType = global("Date"), global("RegExp"), global("Error")
	check(r.vm.Set("emit", r.emit))

	r.prototypes = map[document.Type]*goja.Object{}
	prototypes := r.vm.NewObject()
	for name, t := range boxedTypes {
		r.prototypes[t] = r.vm.NewObject()
		check(prototypes.Set(name, r.prototypes[t]))
	}
	host := r.vm.NewObject()
	for name, construct := range constructors {
		check(host.Set(name, func(call goja.FunctionCall) goja.Value { return r.box(construct(r, call)) }))
	}
	for name, read := range readers {
		check(host.Set(name, func(call goja.FunctionCall) goja.Value {
			v, ok := unbox(call.Argument(0))
			if !ok {
				panic(r.vm.NewTypeError("the receiver is not a BSON value"))
			}
			return r.decode(read(v))
		}))
	}
	check(host.Set("md5", func(call goja.FunctionCall) goja.Value {
		sum := md5.Sum([]byte(call.Argument(0).String()))
		return r.vm.ToValue(hex.EncodeToString(sum[:]))
	}))
	check(host.Set("log10", func(call goja.FunctionCall) goja.Value {
		return r.vm.ToValue(lang.Log10(call.Argument(0).ToFloat()))
	}))
	check(host.Set("size", func(call goja.FunctionCall) goja.Value {
		defer r.release(len(r.exported))
		return r.vm.ToValue(r.export(call.Argument(0)).Size())
	}))
	check(host.Set("compare", func(call goja.FunctionCall) goja.Value {
		defer r.release(len(r.exported))
		return r.vm.ToValue(document.Compare(r.export(call.Argument(0)), r.export(call.Argument(1)), nil))
	}))
	install, _ := goja.AssertFunction(must(r.vm.RunProgram(prelude())))
	must(install(goja.Undefined(), host, prototypes))
}

// readers take boxed values apart for the prelude's methods.
var readers = map[string]func(document.Value) document.Value{
	"describe": func(v document.Value) document.Value { return document.String(lang.Describe(v)) },
	"number":   func(v document.Value) document.Value { return document.Double(v.AsDouble()) },
	"created":  func(v document.Value) document.Value { return document.Date(int64(lang.CreationTime(v))) },
	"subtype": func(v document.Value) document.Value {
		subtype, _ := v.Binary()
		return document.Int32(int32(subtype))
	},
	"base64": func(v document.Value) document.Value {
		_, data := v.Binary()
		return document.String(base64.StdEncoding.EncodeToString(data))
	},
	"digits": func(v document.Value) document.Value {
		switch v.Type() {
		case document.TypeObjectID:
			return document.String(lang.Hex(v))
		case document.TypeDecimal:
			return document.String(lang.DecimalText(v))
		case document.TypeBinary:
			_, data := v.Binary()
			return document.String(hex.EncodeToString(data))
		}
		return document.String(strconv.FormatInt(v.Int(), 10))
	},
}

// constructors make boxed values from a script's arguments.
var constructors = map[string]func(*runtime, goja.FunctionCall) document.Value{
	"NumberInt": func(_ *runtime, call goja.FunctionCall) document.Value {
		return document.Int32(lang.ToInt32(call.Argument(0).ToFloat()))
	},
	"NumberLong":    (*runtime).newLong,
	"NumberDecimal": (*runtime).newDecimal,
	"ObjectId":      (*runtime).newObjectID,
	"UUID":          (*runtime).newUUID,
	"BinData": func(r *runtime, call goja.FunctionCall) document.Value {
		data, err := base64.StdEncoding.DecodeString(call.Argument(1).String())
		r.require(err == nil, "BinData takes a subtype and base64 text")
		return document.Binary(byte(r.whole(call.Argument(0), math.MaxUint8)), data)
	},
	"HexData": func(r *runtime, call goja.FunctionCall) document.Value {
		data, err := hex.DecodeString(call.Argument(1).String())
		r.require(err == nil, "HexData takes a subtype and hexadecimal digits")
		return document.Binary(byte(r.whole(call.Argument(0), math.MaxUint8)), data)
	},
	"Timestamp": func(r *runtime, call goja.FunctionCall) document.Value {
		return document.Timestamp(r.whole(call.Argument(0), math.MaxUint32), r.whole(call.Argument(1), math.MaxUint32))
	},
	"MinKey": func(*runtime, goja.FunctionCall) document.Value { return document.MinKey },
	"MaxKey": func(*runtime, goja.FunctionCall) document.Value { return document.MaxKey },
}

func (r *runtime) require(ok bool, usage string) {
	if !ok {
		r.throw(dberr.BadValue, "%s", usage)
	}
}

func (r *runtime) whole(v goja.Value, most int64) uint32 {
	i := v.ToInteger()
	r.require(i >= 0 && i <= most, "a number from 0 to "+strconv.FormatInt(most, 10)+" is required")
	return uint32(i)
}

func (r *runtime) newLong(call goja.FunctionCall) document.Value {
	const usage = "NumberLong takes a whole number that fits 64 bits"
	arg := call.Argument(0)
	if v, ok := unbox(arg); ok && v.Type() == document.TypeInt64 {
		return v
	}
	if len(call.Arguments) == 0 {
		return document.Int64(0)
	}
	if goja.IsString(arg) {
		i, err := strconv.ParseInt(arg.String(), 10, 64)
		r.require(err == nil, usage)
		return document.Int64(i)
	}
	i, ok := document.Double(arg.ToFloat()).AsInt()
	r.require(ok, usage)
	return document.Int64(i)
}

func (r *runtime) newDecimal(call goja.FunctionCall) document.Value {
	arg, digits := call.Argument(0), "0"
	switch v, _ := unbox(arg); {
	case v.Type() == document.TypeDecimal:
		return v
	case v.IsNumber():
		digits = strconv.FormatInt(v.Int(), 10)
	case goja.IsNumber(arg) && arg.ToFloat() != 0:
		digits = strconv.FormatFloat(arg.ToFloat(), 'e', 14, 64)
	case len(call.Arguments) > 0:
		digits = arg.String()
	}
	v, ok := lang.ParseDecimal(digits)
	r.require(ok, "NumberDecimal takes a number of at most 34 digits")
	return v
}

func (r *runtime) newObjectID(call goja.FunctionCall) document.Value {
	if len(call.Arguments) == 0 {
		return document.NewObjectID()
	}
	if v, ok := unbox(call.Argument(0)); ok && v.Type() == document.TypeObjectID {
		return v
	}
	v, ok := lang.ParseObjectID(call.Argument(0).String())
	r.require(ok, "ObjectId takes 24 hexadecimal digits")
	return v
}

func (r *runtime) newUUID(call goja.FunctionCall) document.Value {
	if len(call.Arguments) == 0 {
		data := make([]byte, 16)
		must(rand.Read(data))
		data[6], data[8] = data[6]&0x0f|0x40, data[8]&0x3f|0x80
		return document.Binary(document.SubtypeUUID, data)
	}
	text := call.Argument(0).String()
	data, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	r.require(err == nil && len(data) == 16, "UUID takes 32 hexadecimal digits")
	if !strings.Contains(text, "-") {
		const legacyUUID = 3
		return document.Binary(legacyUUID, data)
	}
	return document.Binary(document.SubtypeUUID, data)
}
