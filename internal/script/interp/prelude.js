// The globals that MongoDB adds to JavaScript. `host` has the parts written in
// Go, and `prototypes` the empty prototype of each BSON type.
(function (host, prototypes) {
  // Like the standard built-ins, nothing here shows up in for-in.
  function define(target, members) {
    for (const name of Object.keys(members)) {
      const member = Object.getOwnPropertyDescriptor(members, name);
      member.enumerable = false;
      Object.defineProperty(target, name, member);
    }
  }

  // A constructor works with and without `new`.
  function constructor(name) {
    const construct = function (...args) { return host[name](...args); };
    Object.defineProperty(construct, 'name', {value: name});
    define(globalThis, {[name]: construct});
    return construct;
  }

  function bsonType(name, members) {
    const prototype = prototypes[name];
    define(prototype, {
      constructor: constructor(name),
      toString() { return host.describe(this); },
      tojson() { return host.describe(this); },
    });
    define(prototype, members);
    prototype.constructor.prototype = prototype;
  }

  const numeric = {
    valueOf() { return host.number(this); },
    toNumber() { return host.number(this); },
  };
  bsonType('NumberInt', {...numeric, toJSON() { return host.number(this); }});
  bsonType('NumberLong', {
    ...numeric,
    get floatApprox() { return host.number(this); },
    get exactValueString() { return host.digits(this); },
    compare(other) { return host.compare(this, other); },
    toJSON() { return {$numberLong: host.digits(this)}; },
  });
  bsonType('NumberDecimal', {
    equals(other) { return other instanceof NumberDecimal && host.compare(this, other) === 0; },
    toJSON() { return {$numberDecimal: host.digits(this)}; },
  });
  bsonType('ObjectId', {
    isObjectId: true,
    get str() { return host.digits(this); },
    valueOf() { return host.digits(this); },
    getTimestamp() { return host.created(this); },
    equals(other) { return this.str === other.str; },
    toJSON() { return {$oid: this.str}; },
  });
  bsonType('BinData', {
    get type() { return host.subtype(this); },
    get len() { return this.length(); },
    subtype() { return host.subtype(this); },
    length() { return host.digits(this).length / 2; },
    base64() { return host.base64(this); },
    hex() { return host.digits(this); },
    toJSON() { return {$binary: this.base64(), $type: this.type.toString(16).padStart(2, '0')}; },
  });
  bsonType('Timestamp', {
    getTime() { return this.t; },
    getInc() { return this.i; },
    toJSON() { return {$timestamp: {t: this.t, i: this.i}}; },
  });
  constructor('UUID');
  constructor('HexData');
  for (const [name, tag] of [['MinKey', '$minKey'], ['MaxKey', '$maxKey']]) {
    const value = host[name]();
    define(prototypes[name], {
      toString() { return host.describe(this); },
      tojson() { return `{ "${tag}" : 1 }`; },
      toJSON() { return {[tag]: 1}; },
    });
    prototypes[name][Symbol.hasInstance] = v => prototypes[name].isPrototypeOf(v);
    define(globalThis, {[name]: value});
  }
  define(RegExp.prototype, {toJSON() { return {$regex: this.source, $options: this.flags}; }});

  // goja takes a comparison of -0 to mean "less", and its log10(1000) is below 3.
  const sort = Array.prototype.sort;
  define(Array.prototype, {
    sort(compare) { return sort.call(this, typeof compare === 'function' ? (a, b) => +compare(a, b) + 0 : compare); },
  });
  define(Math, {log10: x => host.log10(x)});

  function array(a, caller) {
    if (!Array.isArray(a)) throw new Error(`Array.${caller} takes an array`);
    return a;
  }
  function sum(a) {
    const length = array(a, 'sum').length;
    if (length === 0) return null;
    let total = a[0];
    for (let i = 1; i < length; i++) total += a[i];
    return total;
  }
  const avg = a => array(a, 'avg').length === 0 ? null : sum(a) / a.length;
  define(Array, {
    sum,
    avg,
    stdDev(a) {
      const mean = avg(array(a, 'stdDev'));
      let squares = 0;
      for (const x of a) squares += (x - mean) * (x - mean);
      return Math.sqrt(squares / a.length);
    },
    contains: (a, x) => array(a, 'contains').includes(x),
    unique: a => [...new Set(array(a, 'unique'))],
  });

  function extend(target, source, deep) {
    for (const name in source) {
      const v = source[name];
      const container = Array.isArray(v) || (v instanceof Object && Object.getPrototypeOf(v) === Object.prototype);
      target[name] = deep && container ? extend(Array.isArray(v) ? [] : {}, v, true) : v;
    }
    return target;
  }
  define(Object, {
    extend,
    merge: (a, b, deep) => extend(extend({}, a, deep), b, deep),
    keySet: o => Object.keys(o),
    bsonsize: o => host.size(o),
  });

  // render lays a value out on one line if indent is null.
  function render(v, indent) {
    if (typeof v === 'string') return JSON.stringify(v);
    if (v === null || typeof v !== 'object' || v instanceof RegExp) return String(v);
    if (v instanceof Date) return `ISODate("${v.toISOString().replace('.000Z', 'Z')}")`;
    if (typeof v.tojson === 'function') return v.tojson();
    const inner = indent === null ? null : indent + '\t';
    const [open, close, items] = Array.isArray(v)
      ? ['[', ']', Array.from(v, item => render(item, inner))]
      : ['{', '}', Object.keys(v).map(name => `"${name}" : ${render(v[name], inner)}`)];
    if (items.length === 0) return `${open} ${close}`;
    if (indent === null) return `${open} ${items.join(', ')} ${close}`;
    return `${open}\n${inner}${items.join(',\n' + inner)}\n${indent}${close}`;
  }
  function tojson(v, indent, oneLine) {
    const line = render(v, null);
    return oneLine || (oneLine === undefined && line.length < 80) ? line : render(v, indent || '');
  }

  function assert(condition, message) {
    if (!condition) throw new Error('assert failed' + (message === undefined ? '' : ' : ' + message));
  }
  const relations = {
    eq: (a, b) => a == b || tojson(a) === tojson(b),
    neq: (a, b) => !relations.eq(a, b),
    lt: (a, b) => a < b,
    lte: (a, b) => a <= b,
    gt: (a, b) => a > b,
    gte: (a, b) => a >= b,
  };
  for (const [name, holds] of Object.entries(relations)) {
    assert[name] = (a, b, message) => assert(holds(a, b), message ?? `${tojson(a)} ${name} ${tojson(b)}`);
  }

  function ISODate(text) {
    if (text === undefined) return new Date();
    const parts = /^(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d+)?))?)?(?:Z|([+-])(\d\d):?(\d\d)?)?)?$/.exec(text);
    if (!parts) throw new Error('invalid ISO date: ' + text);
    const [, year, month, day, hour, minute, second, , zoneHours, zoneMinutes] = parts.map(part => Number(part ?? 0));
    const zone = (parts[7] === '-' ? -1 : 1) * (zoneHours * 60 + zoneMinutes);
    const date = new Date(0);
    date.setUTCFullYear(year, month - 1, day);
    date.setUTCHours(hour, minute - zone, 0, Math.round(second * 1000));
    return date;
  }

  // A script has nowhere to print to.
  const print = () => {};
  define(globalThis, {
    print,
    printjson: print,
    printjsononeline: print,
    tojson,
    tojsononeline: v => render(v, null),
    assert,
    ISODate,
    hex_md5: text => host.md5(text),
    bsonWoCompare: (a, b) => host.compare(a, b),
    isString: v => typeof v === 'string',
    isNumber: v => typeof v === 'number',
    isObject: v => typeof v === 'object',
  });
})
