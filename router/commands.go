package router

import "strings"

// A command is a row of the table of commands.
type command struct {
	run func(*operation) error
	// fields are accepted besides the generic ones. Those in refused are
	// MongoDB's and are refused by name. anyFields leaves the rest to run.
	fields, refused []string
	anyFields       bool

	counter       opcounter
	admin         bool // only on the admin database
	handshake     bool // also as OP_QUERY
	interruptible bool // killed if its client hangs up
	explainable   bool
	ownsTimeLimit bool // maxTimeMS means something else to it
}

var commands map[string]*command

func init() { // explain runs other commands, so the table cannot be an initializer
	f := strings.Fields
	writeFields := "ordered bypassDocumentValidation bypassEmptyTsReplacement "
	commands = map[string]*command{
		"hello isMaster ismaster": {run: hello, handshake: true},
		"ping":                    {run: nothing, anyFields: true},
		"buildInfo buildinfo":     {run: buildInfo, anyFields: true},
		"connectionStatus":        {run: connectionStatus, fields: f("showPrivileges")},
		"whatsmyuri":              {run: whatsMyURI},
		"isdbgrid":                {run: isDBGrid},
		"getLog":                  {run: getLog, admin: true},
		"getParameter":            {run: getParameter, admin: true, anyFields: true},
		"serverStatus":            {run: serverStatus, anyFields: true},
		"currentOp":               {run: currentOp, admin: true, anyFields: true},
		"killOp":                  {run: killOp, admin: true, fields: f("op")},
		"startSession":            {run: startSession},
		"refreshSessions":         {run: nothing},
		"endSessions":             {run: endSessions},
		"killSessions":            {run: endSessions},

		"find": {
			run: find, counter: countQuery, interruptible: true, explainable: true,
			fields:  f("filter projection sort skip limit batchSize singleBatch hint min max collation let noCursorTimeout allowDiskUse oplogReplay allowPartialResults"),
			refused: f("tailable awaitData returnKey showRecordId"),
		},
		"count":    {run: count, interruptible: true, explainable: true, fields: f("query skip limit hint collation fields")},
		"distinct": {run: distinct, interruptible: true, explainable: true, fields: f("key query hint collation")},
		"aggregate": {
			run: aggregateJob, interruptible: true, explainable: true,
			fields: f("pipeline cursor hint collation let explain allowDiskUse bypassDocumentValidation"),
		},
		"mapReduce mapreduce": {
			run: mapReduceJob, interruptible: true, explainable: true,
			fields: f("map reduce finalize scope query sort limit out cursor collation bypassDocumentValidation jsMode verbose detach tag"),
		},
		"explain":     {run: explain, interruptible: true, fields: f("verbosity")},
		"getMore":     {run: getMore, counter: countGetMore, interruptible: true, ownsTimeLimit: true, fields: f("collection batchSize")},
		"killCursors": {run: killCursors, fields: f("cursors")},

		"listJobs":  {run: listJobs, admin: true, interruptible: true, fields: f("filter limit running")},
		"jobStatus": {run: jobStatus, admin: true, interruptible: true},
		"cancelJob": {run: cancelJob, admin: true},

		"insert":    {run: insert, counter: countInsert, fields: f(writeFields + "documents")},
		"update":    {run: update, counter: countUpdate, explainable: true, fields: f(writeFields + "updates let")},
		"delete":    {run: remove, counter: countDelete, explainable: true, fields: f("ordered deletes let")},
		"bulkWrite": {run: bulkWrite, admin: true, fields: f(writeFields + "ops nsInfo let errorsOnly cursor")},
		"findAndModify findandmodify": {
			run: findAndModify, explainable: true,
			fields: f(writeFields + "query sort remove update new fields upsert arrayFilters collation hint let"),
		},

		"create":           {run: create, anyFields: true},
		"collMod":          {run: collMod, anyFields: true},
		"drop":             {run: drop},
		"dropDatabase":     {run: dropDatabase},
		"renameCollection": {run: renameCollection, admin: true, fields: f("to dropTarget stayTemp")},
		"listCollections":  {run: listCollections, fields: f("filter nameOnly authorizedCollections cursor")},
		"listDatabases":    {run: listDatabases, admin: true, fields: f("filter nameOnly authorizedDatabases")},
		"createIndexes":    {run: createIndexes, fields: f("indexes commitQuorum ignoreUnknownIndexOptions")},
		"listIndexes":      {run: listIndexes, fields: f("cursor")},
		"dropIndexes":      {run: dropIndexes, fields: f("index")},
		"dbStats dbstats":  {run: dbStats, fields: f("scale freeStorage")},
		"collStats":        {run: collStats, fields: f("scale")},

		"addShard addshard":               {run: addShard, admin: true, fields: f("name")},
		"removeShard removeshard":         {run: removeShard, admin: true},
		"listShards listshards":           {run: listShards, admin: true},
		"addMember":                       {run: addMember, admin: true, fields: f("shard")},
		"removeMember":                    {run: removeMember, admin: true, fields: f("shard")},
		"clusterStatus":                   {run: clusterStatus, admin: true},
		"checkCluster":                    {run: checkCluster, admin: true},
		"enableSharding enablesharding":   {run: enableSharding, admin: true, fields: f("primaryShard")},
		"movePrimary":                     {run: movePrimary, admin: true, fields: f("to")},
		"flushRouterConfig":               {run: nothing, admin: true},
		"shardCollection shardcollection": {run: shardCollection, admin: true, fields: f("key unique collation numInitialChunks"), refused: f("presplitHashedZones timeseries")},
		"reshardCollection":               {run: reshardCollection, admin: true, fields: f("key unique collation numInitialChunks"), refused: f("zones shardDistribution forceRedistribution")},
		"split":                           {run: split, admin: true, fields: f("middle find bounds")},
		"mergeChunks":                     {run: mergeChunks, admin: true, fields: f("bounds")},
		"moveChunk movechunk":             {run: moveChunk, admin: true, fields: f("find bounds to forceJumbo _waitForDelete _secondaryThrottle")},
		"moveRange":                       {run: moveRange, admin: true, fields: f("min max toShard forceJumbo waitForDelete secondaryThrottle")},
		"balancerStart":                   {run: setBalancer(false), admin: true},
		"balancerStop":                    {run: setBalancer(true), admin: true},
		"balancerStatus":                  {run: balancerStatus, admin: true},
		"balancerCollectionStatus":        {run: balancerCollectionStatus, admin: true},
		"configureCollectionBalancing":    {run: configureCollectionBalancing, admin: true, fields: f("chunkSize noBalance"), refused: f("defragmentCollection enableAutoMerger")},
		"addShardToZone":                  {run: setShardZone(false), admin: true, fields: f("zone")},
		"removeShardFromZone":             {run: setShardZone(true), admin: true, fields: f("zone")},
		"updateZoneKeyRange":              {run: updateZoneKeyRange, admin: true, fields: f("min max zone")},
	}
	byName := map[string]*command{}
	for spellings, cmd := range commands {
		for name := range strings.FieldsSeq(spellings) {
			byName[name] = cmd
		}
	}
	commands = byName
}

// unsupportedCommands are MongoDB's commands that applications are likely to try.
var unsupportedCommands = strings.Fields(`commitTransaction abortTransaction convertToCapped refineCollectionShardKey
	saslStart saslContinue authenticate createUser updateUser dropUser usersInfo createRole rolesInfo createSearchIndexes`)

func nothing(*operation) error { return nil }
