package document

// Type is a BSON type tag. The zero Type marks a missing value.
type Type byte

// The BSON types.
const (
	TypeMissing       Type = 0x00
	TypeDouble        Type = 0x01
	TypeString        Type = 0x02
	TypeObject        Type = 0x03
	TypeArray         Type = 0x04
	TypeBinary        Type = 0x05
	TypeUndefined     Type = 0x06
	TypeObjectID      Type = 0x07
	TypeBool          Type = 0x08
	TypeDate          Type = 0x09
	TypeNull          Type = 0x0A
	TypeRegex         Type = 0x0B
	TypeDBPointer     Type = 0x0C
	TypeCode          Type = 0x0D
	TypeSymbol        Type = 0x0E
	TypeCodeWithScope Type = 0x0F
	TypeInt32         Type = 0x10
	TypeTimestamp     Type = 0x11
	TypeInt64         Type = 0x12
	TypeDecimal       Type = 0x13
	TypeMaxKey        Type = 0x7F
	TypeMinKey        Type = 0xFF
)

// Class is a group of types whose values compare with one another. Classes
// sort in MongoDB's order. A class is the first byte of an encoded key, so
// these numbers are part of the stored format.
type Class byte

// The classes, lowest first.
const (
	ClassMinKey        Class = 0x08
	ClassUndefined     Class = 0x10 // also a missing value
	ClassNull          Class = 0x18
	ClassNumber        Class = 0x20
	ClassString        Class = 0x28 // also a symbol
	ClassObject        Class = 0x30
	ClassArray         Class = 0x38
	ClassBinary        Class = 0x40
	ClassObjectID      Class = 0x48
	ClassBool          Class = 0x50
	ClassDate          Class = 0x58
	ClassTimestamp     Class = 0x60
	ClassRegex         Class = 0x68
	ClassDBPointer     Class = 0x70
	ClassCode          Class = 0x78
	ClassCodeWithScope Class = 0x80
	ClassMaxKey        Class = 0xF0
)

var types = [256]struct {
	name  string
	class Class
}{
	TypeMissing:       {"missing", ClassUndefined},
	TypeDouble:        {"double", ClassNumber},
	TypeString:        {"string", ClassString},
	TypeObject:        {"object", ClassObject},
	TypeArray:         {"array", ClassArray},
	TypeBinary:        {"binData", ClassBinary},
	TypeUndefined:     {"undefined", ClassUndefined},
	TypeObjectID:      {"objectId", ClassObjectID},
	TypeBool:          {"bool", ClassBool},
	TypeDate:          {"date", ClassDate},
	TypeNull:          {"null", ClassNull},
	TypeRegex:         {"regex", ClassRegex},
	TypeDBPointer:     {"dbPointer", ClassDBPointer},
	TypeCode:          {"javascript", ClassCode},
	TypeSymbol:        {"symbol", ClassString},
	TypeCodeWithScope: {"javascriptWithScope", ClassCodeWithScope},
	TypeInt32:         {"int", ClassNumber},
	TypeTimestamp:     {"timestamp", ClassTimestamp},
	TypeInt64:         {"long", ClassNumber},
	TypeDecimal:       {"decimal", ClassNumber},
	TypeMaxKey:        {"maxKey", ClassMaxKey},
	TypeMinKey:        {"minKey", ClassMinKey},
}

// String returns the name that $type uses, or "" if t is no BSON type.
func (t Type) String() string { return types[t].name }

// Class returns the class that t sorts in.
func (t Type) Class() Class { return types[t].class }

// TypeNamed returns the stored type that $type calls name.
func TypeNamed(name string) (Type, bool) {
	for t := 1; t < len(types) && name != ""; t++ {
		if types[t].name == name {
			return Type(t), true
		}
	}
	return TypeMissing, false
}
