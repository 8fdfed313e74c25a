package interp

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// MongoDB's codes for values that BSON cannot hold.
const (
	codeUnconvertible dberr.Code = 16662
	codeNulInName     dberr.Code = 16985
	codeTooDeep       dberr.Code = 17279
)

var (
	storedType = reflect.TypeFor[*stored]()
	boxedType  = reflect.TypeFor[*boxed]()
)

// decode returns the JavaScript for v, which must stay valid for good.
func (r *runtime) decode(v document.Value) goja.Value {
	switch v.Type() {
	case document.TypeMissing, document.TypeUndefined:
		return goja.Undefined()
	case document.TypeNull:
		return goja.Null()
	case document.TypeBool:
		return r.vm.ToValue(v.Bool())
	case document.TypeInt32:
		return r.vm.ToValue(v.Int())
	case document.TypeDouble:
		return r.vm.ToValue(v.Double())
	case document.TypeString, document.TypeSymbol:
		return r.decodeString(v.Str())
	case document.TypeObject:
		return r.vm.NewDynamicObject(&stored{r: r, raw: v.Doc()})
	case document.TypeArray:
		items := make([]any, 0, 16) // on the stack
		for item := range v.Doc().Values() {
			items = append(items, r.decode(item))
		}
		return r.vm.NewArray(items...)
	case document.TypeDate:
		return must(r.vm.New(r.date, r.vm.ToValue(v.Int())))
	case document.TypeRegex:
		pattern, options := v.Regex()
		return must(r.vm.New(r.regExp, r.vm.ToValue(pattern), r.vm.ToValue(lang.RegexFlags(options))))
	case document.TypeCode:
		return r.function(lang.Function, v.Str())
	case document.TypeCodeWithScope:
		source, _ := v.CodeWithScope()
		return r.function(lang.Function, source)
	}
	return r.box(v)
}

// decodeString remembers the first short strings that it meets. Those that
// recur, as keys do, are among them, and then cost no allocation.
func (r *runtime) decodeString(s string) goja.Value {
	const maxSize, maxCount = 16, 4096
	if len(s) > maxSize {
		return r.vm.ToValue(s)
	}
	v := r.shortStrings[s]
	if v != nil {
		return v
	}
	if len(r.shortStrings) == maxCount {
		return r.vm.ToValue(s)
	}
	s = strings.Clone(s) // or it would keep its whole batch
	v = r.vm.ToValue(s)
	r.shortStrings[s] = v
	return v
}

// export returns the BSON for a whole key or value. It is valid until the
// runtime's exported bytes are cut back.
func (r *runtime) export(v goja.Value) document.Value { return r.encode(v, false) }

// exportResult is export, except that an object that the script built has its
// _id first, and the result stays valid.
func (r *runtime) exportResult(v goja.Value) document.Value {
	defer r.release(len(r.exported))
	return r.encode(v, true).Clone()
}

// release ends the life of what was exported after the first n bytes.
func (r *runtime) release(n int) { r.exported = r.exported[:n] }

func (r *runtime) encode(v goja.Value, idFirst bool) document.Value {
	leaf, container := r.leaf(v, document.TypeMissing)
	if container == nil {
		r.checkSize(leaf.Size())
		if leaf.Type() == document.TypeUndefined {
			return document.Null
		}
		return leaf
	}
	var b *document.Builder
	if last := len(r.builders) - 1; last >= 0 {
		b, r.builders = r.builders[last], r.builders[:last]
	} else {
		b = document.Build()
	}
	wrap := document.Object
	if b.Reset(); container.ClassName() == "Array" {
		wrap = document.Array
		b.ResetArray()
	}
	r.fill(b, container, 1, idFirst)
	start := len(r.exported)
	r.builders, r.exported = append(r.builders, b), append(r.exported, b.Doc()...)
	return wrap(r.exported[start:])
}

func (r *runtime) checkSize(size int) {
	if size > document.MaxSize {
		r.throw(dberr.BSONObjectTooLarge, "a value is larger than the limit of %d bytes", document.MaxSize)
	}
}

// leaf converts v, unless it is an object or array to be filled in.
func (r *runtime) leaf(v goja.Value, storedAs document.Type) (document.Value, *goja.Object) {
	object, isObject := v.(*goja.Object)
	switch {
	case isObject:
		return r.objectLeaf(object)
	case v == nil || goja.IsUndefined(v):
		return document.Undefined, nil
	case goja.IsNumber(v):
		return lang.Number(v.ToFloat(), storedAs), nil
	case goja.IsString(v):
		return document.String(v.String()), nil
	case goja.IsNull(v):
		return document.Null, nil
	case v.ExportType().Kind() != reflect.Bool:
		r.throw(codeUnconvertible, "a BigInt or Symbol cannot be converted to BSON")
	}
	return document.Bool(v.ToBoolean()), nil
}

func (r *runtime) objectLeaf(o *goja.Object) (document.Value, *goja.Object) {
	switch o.ClassName() {
	case "Date":
		if t, valid := o.Export().(time.Time); valid {
			return document.DateOf(t), nil
		}
		return document.Date(0), nil
	case "RegExp":
		pattern := strings.ReplaceAll(o.Get("source").String(), "\x00", `\x00`)
		return document.Regex(pattern, lang.RegexFlags(o.Get("flags").String())), nil
	case "Function":
		return document.Code(o.String()), nil
	}
	if v, ok := unbox(o); ok {
		return v, nil
	}
	return document.Missing, o
}

// fill writes the contents of o to the document or array that is open in b.
func (r *runtime) fill(b *document.Builder, o *goja.Object, depth int, idFirst bool) {
	if depth > lang.MaxValueDepth {
		r.throw(codeTooDeep, "a value contains itself, or nests more than %d levels deep", lang.MaxValueDepth)
	}
	switch {
	case o.ClassName() == "Array":
		for i := range o.Get("length").ToInteger() {
			r.add(b, "", o.GetIdx(i), document.TypeMissing, depth)
		}
	case o.ExportType() == storedType:
		for _, f := range o.Export().(*stored).ordered() {
			if f.value == nil {
				f.value = r.decode(f.raw)
			}
			r.add(b, f.name, f.value, f.raw.Type(), depth)
		}
	default:
		names := o.Keys()
		if i := slices.Index(names, "_id"); idFirst && i > 0 {
			names = slices.Insert(slices.Delete(names, i, i+1), 0, "_id")
		}
		for _, name := range names {
			r.add(b, name, o.Get(name), document.TypeMissing, depth)
		}
	}
}

func (r *runtime) add(b *document.Builder, name string, v goja.Value, storedAs document.Type, depth int) {
	if strings.IndexByte(name, 0) >= 0 {
		r.throw(codeNulInName, "the property name %q has a NUL character, which BSON does not allow", name)
	}
	leaf, container := r.leaf(v, storedAs)
	r.checkSize(b.Size() + len(name) + leaf.Size())
	switch {
	case container == nil:
		b.Add(name, leaf)
		return
	case container.ClassName() == "Array":
		b.OpenArray(name)
	default:
		b.OpenObject(name)
	}
	r.fill(b, container, depth+1, false)
	b.End()
}
