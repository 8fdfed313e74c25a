package dberr

import "strconv"

// Code is a MongoDB error code. Codes that MongoDB leaves unnamed are written
// as numbers where they are raised.
type Code int32

// The named codes.
const (
	InternalError                   Code = 1
	BadValue                        Code = 2
	NoSuchKey                       Code = 4
	HostUnreachable                 Code = 6
	UnknownError                    Code = 8
	FailedToParse                   Code = 9
	Unauthorized                    Code = 13
	TypeMismatch                    Code = 14
	Overflow                        Code = 15
	InvalidLength                   Code = 16
	ProtocolError                   Code = 17
	IllegalOperation                Code = 20
	InvalidBSON                     Code = 22
	AlreadyInitialized              Code = 23
	NamespaceNotFound               Code = 26
	IndexNotFound                   Code = 27
	PathNotViable                   Code = 28
	ConflictingUpdateOperators      Code = 40
	CursorNotFound                  Code = 43
	NamespaceExists                 Code = 48
	MaxTimeMSExpired                Code = 50
	DollarPrefixedFieldName         Code = 52
	InvalidIDField                  Code = 53
	NotSingleValueField             Code = 54
	EmptyFieldName                  Code = 56
	CommandNotFound                 Code = 59
	ShardKeyNotFound                Code = 61
	ImmutableField                  Code = 66
	CannotCreateIndex               Code = 67
	ShardNotFound                   Code = 70
	InvalidOptions                  Code = 72
	InvalidNamespace                Code = 73
	IndexOptionsConflict            Code = 85
	IndexKeySpecsConflict           Code = 86
	ShutdownInProgress              Code = 91
	OperationFailed                 Code = 96
	CommandNotSupported             Code = 115
	ConflictingOperationInProgress  Code = 117
	NamespaceNotSharded             Code = 118
	DocumentValidationFailure       Code = 121
	JSInterpreterFailure            Code = 139
	ExceededMemoryLimit             Code = 146
	ViewDepthLimitExceeded          Code = 165
	CommandNotSupportedOnView       Code = 166
	OptionNotSupportedOnView        Code = 167
	InvalidPipelineOperator         Code = 168
	CannotIndexParallelArrays       Code = 171
	QueryPlanKilled                 Code = 175
	RangeOverlapConflict            Code = 178
	InvalidIndexSpecificationOption Code = 197
	TransactionTooOld               Code = 225
	CursorKilled                    Code = 237
	ConversionFailure               Code = 241
	CursorInUse                     Code = 292
	UnsupportedOpQueryCommand       Code = 352
	NotWritablePrimary              Code = 10107
	BSONObjectTooLarge              Code = 10334
	DuplicateKey                    Code = 11000
	Interrupted                     Code = 11601
	StaleConfig                     Code = 13388
	OutOfDiskSpace                  Code = 14031
	MissingField                    Code = 40414
	UnknownField                    Code = 40415
)

var codeNames = map[Code]string{
	InternalError:                   "InternalError",
	BadValue:                        "BadValue",
	NoSuchKey:                       "NoSuchKey",
	HostUnreachable:                 "HostUnreachable",
	UnknownError:                    "UnknownError",
	FailedToParse:                   "FailedToParse",
	Unauthorized:                    "Unauthorized",
	TypeMismatch:                    "TypeMismatch",
	Overflow:                        "Overflow",
	InvalidLength:                   "InvalidLength",
	ProtocolError:                   "ProtocolError",
	IllegalOperation:                "IllegalOperation",
	InvalidBSON:                     "InvalidBSON",
	AlreadyInitialized:              "AlreadyInitialized",
	NamespaceNotFound:               "NamespaceNotFound",
	IndexNotFound:                   "IndexNotFound",
	PathNotViable:                   "PathNotViable",
	ConflictingUpdateOperators:      "ConflictingUpdateOperators",
	CursorNotFound:                  "CursorNotFound",
	NamespaceExists:                 "NamespaceExists",
	MaxTimeMSExpired:                "MaxTimeMSExpired",
	DollarPrefixedFieldName:         "DollarPrefixedFieldName",
	InvalidIDField:                  "InvalidIdField",
	NotSingleValueField:             "NotSingleValueField",
	EmptyFieldName:                  "EmptyFieldName",
	CommandNotFound:                 "CommandNotFound",
	ShardKeyNotFound:                "ShardKeyNotFound",
	ImmutableField:                  "ImmutableField",
	CannotCreateIndex:               "CannotCreateIndex",
	ShardNotFound:                   "ShardNotFound",
	InvalidOptions:                  "InvalidOptions",
	InvalidNamespace:                "InvalidNamespace",
	IndexOptionsConflict:            "IndexOptionsConflict",
	IndexKeySpecsConflict:           "IndexKeySpecsConflict",
	ShutdownInProgress:              "ShutdownInProgress",
	OperationFailed:                 "OperationFailed",
	CommandNotSupported:             "CommandNotSupported",
	ConflictingOperationInProgress:  "ConflictingOperationInProgress",
	NamespaceNotSharded:             "NamespaceNotSharded",
	DocumentValidationFailure:       "DocumentValidationFailure",
	JSInterpreterFailure:            "JSInterpreterFailure",
	ExceededMemoryLimit:             "ExceededMemoryLimit",
	ViewDepthLimitExceeded:          "ViewDepthLimitExceeded",
	CommandNotSupportedOnView:       "CommandNotSupportedOnView",
	OptionNotSupportedOnView:        "OptionNotSupportedOnView",
	InvalidPipelineOperator:         "InvalidPipelineOperator",
	CannotIndexParallelArrays:       "CannotIndexParallelArrays",
	QueryPlanKilled:                 "QueryPlanKilled",
	RangeOverlapConflict:            "RangeOverlapConflict",
	InvalidIndexSpecificationOption: "InvalidIndexSpecificationOption",
	TransactionTooOld:               "TransactionTooOld",
	CursorKilled:                    "CursorKilled",
	ConversionFailure:               "ConversionFailure",
	CursorInUse:                     "CursorInUse",
	UnsupportedOpQueryCommand:       "UnsupportedOpQueryCommand",
	NotWritablePrimary:              "NotWritablePrimary",
	BSONObjectTooLarge:              "BSONObjectTooLarge",
	DuplicateKey:                    "DuplicateKey",
	Interrupted:                     "Interrupted",
	StaleConfig:                     "StaleConfig",
	OutOfDiskSpace:                  "OutOfDiskSpace",
}

// String returns the codeName of an error reply.
func (c Code) String() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return "Location" + strconv.Itoa(int(c))
}
