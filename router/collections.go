package router

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// options returns the fields of the command that are neither its name nor generic.
func (op *operation) options(ignored func(name string, v document.Value) bool) document.Doc {
	var b document.Builder
	for name, v := range op.doc.All() {
		if name != op.name && !slices.Contains(genericFields, name) && (ignored == nil || !ignored(name, v)) {
			b.Add(name, v)
		}
	}
	return b.Doc()
}

func create(op *operation) error {
	namespace := op.namespace()
	options, err := catalog.ParseOptions(op.options(func(name string, v document.Value) bool {
		return name == "idIndex" || name == "capped" && !v.Truthy() // the _id index follows from the collation
	}))
	op.fail(err)
	if op.fail(catalog.CheckWritable(namespace)); op.err != nil {
		return op.err
	}
	if err := op.checkView(catalog.NewCollection(namespace, options)); err != nil {
		return err
	}
	reply, err := op.cluster.Config.CreateCollection(op.ctx, &rpc.CreateRequest{Namespace: namespace, Options: options})
	if err != nil {
		return err
	}
	if have := document.Doc(reply.Collection.Options); !bytes.Equal(have, options) && (!have.IsEmpty() || !options.IsEmpty()) {
		return dberr.New(dberr.NamespaceExists, "collection %s already exists with other options: %s", namespace, have)
	}
	return nil
}

// checkView refuses a view whose pipeline is invalid or writes, or that would rest on itself.
func (op *operation) checkView(c *catalog.Collection) error {
	if !c.IsView() {
		return nil
	}
	source, stages := c.View()
	pipeline, err := mrengine.UserPipeline(stages)
	if err := cmp.Or(err, catalog.CheckNamespace(source)); err != nil {
		return err
	}
	plan, err := op.engine.Plan(op.ctx, op.newRead(source, pipeline).Query)
	if err != nil {
		return err
	}
	if plan.Output() != nil {
		return dberr.New(dberr.OptionNotSupportedOnView, "a view cannot have %s", plan.Output().Stage)
	}
	return op.checkSources(c, c, 1, map[string]int{})
}

// checkSources follows the views that reader, which is view or lies under it,
// reads or joins. checked has the greatest depth at which each has been passed.
func (op *operation) checkSources(view, reader *catalog.Collection, depth int, checked map[string]int) error {
	source, stages := reader.View()
	sources := []string{source}
	for _, name := range mrengine.Joined(stages) {
		sources = append(sources, op.request.Database+"."+name)
	}
	for _, source := range sources {
		if source == view.Namespace || depth == dispatch.MaxViewDepth {
			return dispatch.ErrTooDeep
		}
		if checked[source] >= depth {
			continue
		}
		checked[source] = depth
		route, err := op.cluster.Fresh(op.ctx, source)
		if route != nil && route.IsView() {
			if !bytes.Equal(route.DefaultCollation(), view.DefaultCollation()) {
				return dberr.New(dberr.OptionNotSupportedOnView, "a view must have the collation of the view %s that it reads", source)
			}
			err = op.checkSources(view, route.Collection, depth+1, checked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func collMod(op *operation) error {
	route, err := op.existingOrView(op.namespace())
	if err != nil {
		return err
	}
	changes := op.options(nil)
	modified, err := route.Modified(changes)
	if err == nil {
		err = op.checkView(modified)
	}
	if err == nil {
		_, err = op.cluster.Config.ModifyCollection(op.ctx, &rpc.ModifyRequest{Collection: route.Id, Changes: changes})
	}
	return err
}

func drop(op *operation) error {
	route, err := op.existingOrView(op.namespace())
	if err == nil {
		err = op.dropCollection(route.Collection)
	}
	if dberr.Is(err, dberr.NamespaceNotFound) {
		return nil
	}
	return err
}

func (op *operation) dropCollection(c *catalog.Collection) error {
	defer op.cluster.Forget(c.Namespace)
	_, err := op.cluster.Config.DropCollection(op.ctx, &rpc.CollectionID{Id: c.Id})
	if !dberr.Is(err, dberr.NamespaceNotFound) {
		return err
	}
	now, err := op.cluster.Fresh(op.ctx, c.Namespace)
	if now != nil && !now.IsView() && bytes.Equal(now.Uuid, c.Uuid) { // a new shard key has given it another id
		return op.dropCollection(now.Collection)
	}
	return err
}

func dropDatabase(op *operation) error {
	d, err := op.describe(&rpc.DescribeRequest{Scope: op.request.Database})
	for _, c := range d.GetCollections() {
		if err == nil {
			err = op.dropCollection(c.Collection)
		}
	}
	return err
}

func (op *operation) describe(request *rpc.DescribeRequest) (*rpc.Description, error) {
	if op.err != nil {
		return nil, op.err
	}
	return op.cluster.Config.Describe(op.ctx, request)
}

func renameCollection(op *operation) error {
	op.require("to")
	from, to, dropTarget := op.fullNamespace("renameCollection"), op.fullNamespace("to"), op.flag("dropTarget")
	if op.fail(catalog.CheckWritable(to)); from == to {
		op.fail(dberr.New(dberr.IllegalOperation, "cannot rename %s to itself", from))
	}
	route, err := op.existing(from)
	if err != nil {
		return err
	}
	defer op.cluster.Forget(from)
	_, err = op.cluster.Config.RenameCollection(op.ctx, &rpc.RenameRequest{Collection: route.Id, To: to, DropTarget: dropTarget})
	return err
}

func listCollections(op *operation) error {
	filter, nameOnly, batchSize := op.object("filter"), op.flag("nameOnly"), op.cursorOption()
	d, err := op.describe(&rpc.DescribeRequest{Scope: op.request.Database})
	if err != nil {
		return err
	}
	var docs []document.Doc
	for _, described := range d.Collections {
		c := described.Collection
		_, name := catalog.SplitNamespace(c.Namespace)
		if c.IsView() {
			docs = append(docs, document.Build().Str("name", name).Str("type", "view").Object("options", c.Options).OpenObject("info").Bool("readOnly", true).Doc())
			continue
		}
		docs = append(docs, document.Build().Str("name", name).Str("type", "collection").OpenObject("options").Concat(c.Options).End().
			OpenObject("info").Bool("readOnly", false).Add("uuid", document.Binary(document.SubtypeUUID, c.Uuid)).End().
			Object("idIndex", c.IndexNamed(catalog.IDIndex).Spec).Doc())
	}
	var projection document.Doc
	if nameOnly {
		projection = document.Build().Int("name", 1).Int("type", 1).Doc()
	}
	rows, err := op.list(docs, mrengine.Find{Filter: filter, Projection: projection})
	if err != nil {
		return err
	}
	return op.openCursor(op.request.Database+".$cmd.listCollections", rows, batchSize)
}

func listDatabases(op *operation) error {
	filter, nameOnly := op.object("filter"), op.flag("nameOnly")
	describe := op.measure
	if nameOnly {
		describe = func(scope string) (*rpc.Description, error) { return op.describe(&rpc.DescribeRequest{Scope: scope}) }
	}
	d, err := describe("")
	if err != nil {
		return err
	}
	var docs []document.Doc
	for _, name := range databasesOf(d) {
		b := document.Build().Str("name", name)
		if total := sizesIn(d, name); !nameOnly {
			b.Add("sizeOnDisk", document.Int64(total.onDisk())).Bool("empty", total.docs == 0)
		}
		docs = append(docs, b.Doc())
	}
	rows, err := op.list(docs, mrengine.Find{Filter: filter})
	if err != nil {
		return err
	}
	var total int64
	err = op.replyArray("databases", rows, func(d document.Doc) document.Value {
		total += d.Get("sizeOnDisk").Int()
		return document.Object(d)
	}, "use a filter")
	if !nameOnly {
		op.reply.Add("totalSize", document.Int64(total)).Add("totalSizeMb", document.Int64(total>>20))
	}
	return err
}

// databasesOf returns the names of the databases that have a collection, sorted.
func databasesOf(d *rpc.Description) []string {
	var names []string
	for _, c := range d.Collections {
		name, _ := catalog.SplitNamespace(c.Collection.Namespace)
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
