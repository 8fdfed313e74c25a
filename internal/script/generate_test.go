package script

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// grammar lists the productions of each symbol. «X» stands for symbol X, and
// «var» for a variable. The types only make programs that get somewhere
// likely: any symbol may turn into a value of any type. The first production
// of a symbol has no recursion.
var grammar = map[string][]string{
	"number": {
		"«digit»", "«digit»", "«odd»", "this.n", "this.x", "«number» «arithmetic» «number»", "(«number» «arithmetic» «any»)", "(- «number»)", "(+ «any»)", "~«any»",
		"(«digit») ** («digit»)", "Math.«math»(«number»)", "Math.«math2»(«number», «number»)", "Math.max(...«array»)", "Number(«any»)",
		"parseInt(«any»)", "parseInt(«string», «radix»)", "parseFloat(«any»)", "«string».length", "«array».length", "«string».«search»(«string»)",
		"«string».«search»(«string», «number»)", "«string».charCodeAt(«number»)", "«string».codePointAt(«digit»)", "«string».search(«regexp»)",
		"«array».«lookup»(«any»)", "«array».«lookup»(«any», «number»)", "«array».findIndex(«callback»)", "«array».push(«any», «any»)", "«array».unshift(«any»)",
		"«date».get«zone»«field»()", "«date».getUTCDay()", "«date».getYear()", "«date».set«zone»«field»(«number»)", "«date».setUTC«field»(«digit», «digit», «digit»)", "(«date» - «date»)",
		"Date.UTC(1999 + «digit», «number», «number»)", "Array.«statistic»(«array»)", "«var»++", "(--«var»)", "«set».size", "«map».size", "this.long.toNumber()",
	},
	"string": {
		"«word»", "«word»", "this.s", "this.t", "(«string» + «any»)", "(«any» + «string»)", "String(«any»)", "`<${«any»}|${«any»}>`", "(typeof «any»)",
		"«string».«recase»()", "«string».«cut»(«number»)", "«string».«cut»(«number», «number»)", "«string».«pad»(«digit», «string»)", "«string».repeat(«radix»)",
		"«string».concat(«any»)", "«string».«replace»(«string», «replacement»)", "«string».«replace»(«regexp», «replacement»)", "«array».join()", "«array».join(«string»)",
		"(«number»).«format»(«radix»)", "(«number»).toFixed()", "«date».«dateText»()", "JSON.stringify(«any»)", "this._id.str", "this.long.toString()",
		"String.fromCharCode(70 + «digit», 233)", "decodeURIComponent(«string»)", "encodeURIComponent(«string»)", "hex_md5(«string»)", "Object.prototype.toString.call(«any»)",
	},
	"bool": {
		"true", "false", "(«any» «relation» «any»)", "(«number» «relation» «number»)", "(«string» «relation» «string»)", "!«any»", "(«name» in «object»)",
		"«object».hasOwnProperty(«name»)", "«regexp».test(«string»)", "«array».some(«callback»)", "«array».every(«callback»)", "Array.isArray(«any»)",
		"(«any» instanceof «class»)", "isNaN(«any»)", "Number.isInteger(«any»)", "Object.is(«any», «any»)", "(delete «object»[«name»])", "«set».has(«any»)",
		"«map».delete(«any»)", "Array.contains(«array», «any»)",
	},
	"array": {
		"[3, 1, 2]", "[]", "this.list", "this.words", "list", "list", "[«any», «any»]", "[«number», «number», ...«array»]", "[...«iterable»]", "Array.from(«iterable», «callback»)",
		"«string».split(«string»)", "«string».split(«regexp»)", "«string».split(«regexp», «radix»)", "(«string».match(«regexp») || [])", "(«regexp».exec(«string») || [])",
		"[...«string».matchAll(/«pattern»/g)].map(m => [m.index, ...m])", "«array».«transform»(«callback»)", "«array».slice(«number», «number»)", "«array».concat(«any», «array»)",
		"«array».splice(«number», «digit», «any»)", "«array».splice(«digit»)", "«array».sort()", "«array».sort((p, q) => «comparison»)", "«array».reverse()", "«array».flat()",
		"«array».fill(«number», «digit»)", "new Array(«radix»).fill(«any»)", "Object.«listing»(«object»)", "Array.unique(«array»)", "[].concat.apply([], «array»)",
	},
	"object": {
		"({})", "this.sub", "record", "record", "({a: «any», b: «any»})", "({[«name»]: «any», 2: «any», _id: 1, ...«object»})", "Object.assign({}, «object», «object»)",
		"Object.fromEntries(«map»)", "Object.create(null)", "Object.freeze(«object»)", "({x, y})",
	},
	"date":     {"this.when", "new Date(«number» * 1e10)", "new Date(«date»)", "new Date(2000 + «digit», «number», «digit», «number»)", "new Date(«iso»)", "ISODate(«iso»)", "this._id.getTimestamp()"},
	"set":      {"seen", "new Set(«array»)", "«set».add(«any»)"},
	"map":      {"table", "new Map(Object.entries(«object»))", "«map».set(«any», «any»)"},
	"iterable": {"list", "«array»", "«string»", "«set»", "«map»", "«map».keys()", "«set».values()", "«array».entries()"},
	"any": {
		"«var»", "«var»", "«number»", "«number»", "«string»", "«string»", "«bool»", "«array»", "«object»", "«date»", "null", "undefined", "this.v", "this.missing", "this.long", "this._id",
		"(«any» ? «any» : «any»)", "(«any» «logical» «any»)", "«array»[«number»]", "«array».at(«number»)", "«string»[«digit»]", "«object»[«name»]", "«object».a", "(«any»).a", "this.sub?.a?.[0]",
		"this.missing?.a.b(«any»)", "«array».«take»()", "«array».find(«callback»)", "«array».«reduce»((p, q) => p + q, «any»)", "«map».get(«any»)", "(«var» «assign» «any»)",
		"(«object»[«name»] «assign» «any»)", "(«array»[«radix»] «assign» «any»)", "helper(«any»)", "helper.call(«object», «any», «any»)", "(«callback»).bind(this, «any»)(«any»)",
		"NumberInt(«any»)", "NumberLong(«digit»)", "JSON.parse(JSON.stringify(«any»))", "JSON.parse(«json»)", "(«any», «any»)",
	},
	"callback": {"(x => x)", "(x => «any»)", "((x, y) => «any»)", "(function(x, y) { «statement» return «any»; })", "String", "Boolean", "((x, y = «number», ...list) => [x, y, list])"},
	"statement": {
		"emit(«var», 1);", "emit(«any», «any»);", "emit(«string», «number»);", "«var» = «any»;", "«object».a = «any»;", "«any»;", "if («any») { «statement» } else { «statement» }",
		"{ let x = «number»; const z = x; «statement» emit(x, z); }", "for (var i = 0; i < 3; i++) { «statement» if («bool») «jump»; emit(i, x); }",
		"for (let i = 0; i < 3; i++) { later.push(() => i + x); if («bool») «jump»; «statement» }", "for (const y of [...«iterable»]) { later.push(() => y); emit(y, «any»); }",
		"for (const z of [1, 2]) z ? later.push(() => z) : 0;", "for (const k in «object») emit(k, 1);", "for (g in «array») emit(g, 0);", "outer: for (const p of [1, 2]) for (const q of [1, 2]) { if («bool») «jump» outer; emit(p, q); }",
		"{ let n = 0; do { «statement» if («bool») «jump»; } while (++n < 2); }", "switch («any») { case «digit»: «statement» case «word»: «statement» break; default: «statement» case true: emit(0, 0); }",
		"try { «statement» «statement» } catch (e) { emit('caught', 1); } finally { «statement» }", "if («bool») return;", "[x, y = «any»] = «array»;",
		"{ const {a, b: [c] = [1], ...others} = «object»; emit([a, c], others); }", "«array».slice().forEach(«callback»);", "{ emit(«bool» && early, 1); let early; }",
		"list.length = «radix»;", "emit(1, this);", "this.n «assign» «number»;", "«map».forEach((v, k) => emit(k, v));",
	},
	"shape": {
		"this.s", "1", "«word»", "null", "this.«stored»", "this.«stored»", "this.sub.«stored»", "this.s.length", "this", "{}",
		"{a: «shape», b: «shape»}", "{b: this.«stored», «key»: 2}", "{n: 1, «key»: {}}",
	},
	"stored":  strings.Fields(`_id n x v s long when list sub z missing`),
	"key":     strings.Fields(`a b _id 1 "2"`),
	"regexp":  {"/a/", "/«pattern»/«flags»", "/«pattern»/«flags»", "new RegExp(«word»)"},
	"pattern": {"«atom»", "«atom»«times»", "«pattern»«pattern»", "«pattern»|«pattern»", "(«pattern»)«atom»", "(?:«atom»«pattern»)«times»", "(«atom»«atom»)«times»", "«anchor»«pattern»", "«pattern»«anchor»", "(?=«atom»)«atom»", "«atom»(?!«atom»)"},

	"atom":        strings.Fields(`a b o k . \w \W \s \S \d \D [a-f] [^a-z] [\s,] [^\W\d] [.-] \. \n ,`),
	"times":       strings.Fields(`* + + ? *? +? ?? {2} {1,2} {2,} {0,2}?`),
	"anchor":      strings.Fields(`^ $ \b \B`),
	"flags":       {"", "g", "g", "i", "gi", "gm", "s"},
	"replacement": {`"_"`, `"[$&$$]"`, `"$1-"`, "((m, p) => [m, p].join())"},
	"digit":       strings.Fields(`1 0 2 3 5 7 (-1) (-2)`),
	"radix":       strings.Fields(`2 3 4 10 16`),
	"odd":         strings.Fields(`0.5 (-0) (-0.5) (-2.5) 0.1 1e21 1e-7 1000 NaN Infinity (-Infinity) 2147483648 4294967297 9007199254740991 1234.5678`),
	"word":        {`"a"`, `""`, `" "`, `"ab"`, `"o"`, `","`, `"12"`, `" 1.5e3 "`, `"-.5x"`, `"0x1f"`, `"é"`, `"x😀y"`, `"\uff5e"`, `"Ab, ab\n"`, `"%41"`, `"İß"`, `"1_0"`, `"+"`},
	"name":        {`"a"`, `"b"`, `"c"`, `"z"`, `1`, `10`, `"-1"`, `"toString"`, "«var»"},
	"iso":         {`"2024-02-29"`, `"2001-09-09T01:46:40Z"`, `"1969-12-31T23:59:59.999Z"`, `"2020-05-06T07:08:09+05:30"`, `"2020-05-06T07:08:09"`},
	"json":        {`' [1, -0, 2.5e-3, "a\\u00e9\\n"] '`, `'{"b": null, "2": {}, "b": true}'`, `'{"__proto__": 1}'`, `'[01]'`, `'1e999'`, "«word»"},
	"var":         strings.Fields(`x y`),
	"arithmetic":  strings.Fields(`+ - * / % & | ^ << >> >>>`),
	"relation":    strings.Fields(`== != === !== < <= > >=`),
	"logical":     strings.Fields(`&& || ??`),
	"assign":      strings.Fields(`= += -= *= |= ||= &&= ??=`),
	"jump":        strings.Fields(`break continue`),
	"math":        strings.Fields(`abs floor ceil round trunc sign sqrt cbrt exp log log2 log10 sin atan`),
	"math2":       strings.Fields(`min max pow hypot atan2 imul`),
	"search":      strings.Fields(`indexOf lastIndexOf includes startsWith endsWith`),
	"lookup":      strings.Fields(`indexOf lastIndexOf includes`),
	"recase":      strings.Fields(`toLowerCase toUpperCase toLocaleLowerCase toLocaleUpperCase trim trimStart trimEnd trimLeft trimRight`),
	"cut":         strings.Fields(`slice substring substr charAt`),
	"pad":         strings.Fields(`padStart padEnd`),
	"replace":     strings.Fields(`replace replace replaceAll`),
	"format":      strings.Fields(`toFixed toPrecision toExponential toString`),
	"zone":        {"", "UTC"},
	"field":       strings.Fields(`FullYear Month Date Hours Minutes Seconds Milliseconds`),
	"dateText":    strings.Fields(`toISOString toJSON toUTCString toDateString toString toLocaleDateString`),
	"statistic":   strings.Fields(`sum avg stdDev`),
	"transform":   strings.Fields(`map filter flatMap`),
	"take":        strings.Fields(`pop shift`),
	"reduce":      strings.Fields(`reduce reduceRight`),
	"listing":     strings.Fields(`keys values entries`),
	"class":       strings.Fields(`Object Array Date Set NumberLong ObjectId`),
	"comparison":  {"p - q", "-(p - q)", "p > q", "p < q ? 1 : -1"},
}

var (
	symbol = regexp.MustCompile(`«\w+»`)
	typed  = []string{"number", "string", "bool", "array", "object"}
)

func generate(r *rand.Rand, template string, depth int) string {
	return symbol.ReplaceAllStringFunc(template, func(quoted string) string {
		name := strings.Trim(quoted, "«»")
		productions := grammar[name]
		production := productions[r.IntN(len(productions))]
		switch {
		case depth <= 0 && symbol.MatchString(production):
			production = productions[0]
		case slices.Contains(typed, name) && r.IntN(40) == 0:
			production = "(«any»)"
		}
		if name == "number" {
			production = "(" + production + ")"
		}
		return generate(r, production, depth-1)
	})
}

// generateMap returns a map function that depends only on the seed.
func generateMap(seed uint64) string {
	r := rand.New(rand.NewPCG(seed, 0))
	if seed%10 == 9 {
		return generate(r, "function() { emit(«shape», «shape»); emit(«shape», «shape»); }", 3)
	}
	// The deepest productions of a general program are rarely reached, so some programs start further down.
	body := [...]string{
		"«statement»\nemit(0, «any»);",
		"«statement»\n«statement»",
		"emit(«number», «string»);\nemit(«bool», «array»);",
		`for (const s of [this.s, this.t, "ab,ab.ok boo", "a😀😀\u2028é\u212Ab"]) { const re = /«pattern»«pattern»/«flags»; emit(s.match(re), [s.split(re), s.«replace»(re, «replacement»), re.exec(s), re.lastIndex]); }`,
	}[seed%4]
	return fmt.Sprintf(`function() {
		var x = this.v, y = 2, list = [1, "b"], record = {b: 1, a: [2]}, seen = new Set([1]), table = new Map([["a", 1]]), later = [];
		function helper(p, q = 1) { return [p, q]; }
		%s
		emit([x, y, list, record], later.map(f => f()));
	}`, generate(r, body, 2+r.IntN(3)))
}
