package router

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/dispatch"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/mrengine"
)

// outputBatchBytes is how much of a job's output is written at a time.
const outputBatchBytes = 1 << 20

func (op *operation) outputWrite(namespace string) dispatch.Write {
	return dispatch.Write{Namespace: namespace, BypassValidation: op.flag("bypassDocumentValidation"), Now: op.started}
}

// checkOutput refuses a namespace that a job cannot write to.
func checkOutput(namespace string) error {
	if catalog.InScope(namespace, "admin") {
		return dberr.New(dberr.InvalidNamespace, "a job cannot write to the admin database")
	}
	return catalog.CheckWritable(namespace)
}

func firstFailure(outcomes []dispatch.Outcome, err error) error {
	for _, o := range outcomes {
		err = cmp.Or(err, o.Err)
	}
	return err
}

// inBatches hands the documents of rows to write, packed one after another, and closes them.
func inBatches(rows mrengine.Rows, write func(packed []byte) error) error {
	var packed []byte
	err := each(rows, func(d document.Doc) error {
		if packed = append(packed, d...); len(packed) < outputBatchBytes {
			return nil
		}
		defer func() { packed = packed[:0] }()
		return write(packed)
	})
	if err != nil || len(packed) == 0 {
		return err
	}
	return write(packed)
}

func unpack(packed []byte) []document.Doc {
	var docs []document.Doc
	for len(packed) > 0 {
		var d document.Doc
		d, packed = document.Cut(packed)
		docs = append(docs, d)
	}
	return docs
}

// replaceCollection fills a hidden collection like the target and swaps the
// two, so a job that fails leaves the target as it was.
func (op *operation) replaceCollection(namespace string, rows mrengine.Rows) error {
	request := &rpc.CreateRequest{Namespace: namespace, Staged: true}
	target, err := op.cluster.Fresh(op.ctx, namespace)
	if target != nil {
		request.Like, err = target.Id, target.CheckStored()
	}
	var created *rpc.CreateReply
	if err == nil {
		created, err = op.cluster.Config.CreateCollection(op.ctx, request)
	}
	if err != nil {
		rows.Close()
		return err
	}
	staged := created.Collection
	defer op.cluster.Forget(staged.Namespace)
	err = inBatches(rows, func(packed []byte) error {
		return firstFailure(op.cluster.Insert(op.ctx, op.outputWrite(staged.Namespace), unpack(packed)))
	})
	if err == nil {
		// Once this has been asked for it may happen, so from here on the staged collection is not ours to drop.
		_, err = op.cluster.Config.RenameCollection(op.ctx, &rpc.RenameRequest{Collection: staged.Id, To: namespace, DropTarget: true})
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(op.ctx), rpc.Patience)
	defer cancel()
	if _, dropErr := op.cluster.Config.DropCollection(ctx, &rpc.CollectionID{Id: staged.Id}); dropErr != nil {
		op.log.Warn("the output of a failed job will be dropped later", "collection", staged.Namespace, "error", dropErr)
	}
	return err
}

// afterStaging runs a job to its end before apply sees any of its output, so a job that fails changes nothing.
func (op *operation) afterStaging(rows mrengine.Rows, apply func([]document.Doc) error) (err error) {
	file, err := op.spill.Create()
	if err != nil {
		rows.Close()
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size := int64(0)
	err = inBatches(rows, func(packed []byte) error {
		n, err := file.Write(append(binary.AppendUvarint(nil, uint64(len(packed))), packed...))
		size += int64(n)
		return err
	})
	for staged := bufio.NewReader(io.NewSectionReader(file, 0, size)); err == nil; {
		var length uint64
		if length, err = binary.ReadUvarint(staged); errors.Is(err, io.EOF) {
			return nil
		}
		packed := make([]byte, length)
		if err == nil {
			_, err = io.ReadFull(staged, packed)
		}
		if err == nil {
			err = apply(unpack(packed))
		}
	}
	return err
}
