package replica

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tranchedb/tranche/internal/datadir"
)

// writeArchive writes the files of a checkpoint as a tar stream.
func writeArchive(w io.Writer, fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, name := range names {
		f, err := fs.Open(fs.PathJoin(dir, name), vfs.SequentialReadsOption)
		if err != nil {
			return err
		}
		if err := errors.Join(archiveFile(archive, name, f), f.Close()); err != nil {
			return err
		}
	}
	return archive.Close()
}

func archiveFile(archive *tar.Writer, name string, f vfs.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, f)
	return err
}

// readArchive durably unpacks a tar stream into a new directory. It calls
// proceed before each file.
func readArchive(r io.Reader, fs vfs.FS, dir string, proceed func() error) error {
	if err := fs.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(datadir.SyncDir(fs, dir), datadir.SyncDir(fs, fs.PathDir(dir)))
		}
		if err != nil {
			return err
		}
		if !filepath.IsLocal(header.Name) || filepath.Base(header.Name) != header.Name {
			return fmt.Errorf("the snapshot holds a file named %q", header.Name)
		}
		if err := proceed(); err != nil {
			return err
		}
		f, err := fs.Create(fs.PathJoin(dir, header.Name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, archive)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
}
