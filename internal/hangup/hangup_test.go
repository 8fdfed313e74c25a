package hangup

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowRequestLosesNoBytesAndSeesAHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		c, gone := &Conn{Conn: server}, make(chan struct{})
		for _, early := range []bool{false, true} {
			c.Watch(func() { t.Error("the client is still there") })
			time.Sleep(time.Second)
			go io.WriteString(client, "next") //nolint:errcheck // the read shows it
			if early {
				synctest.Wait()
			}
			var got [4]byte
			if _, err := io.ReadFull(c, got[:]); err != nil || string(got[:]) != "next" {
				t.Fatalf("read %q, %v", got, err)
			}
		}
		c.Watch(func() { close(gone) })
		client.Close()
		<-gone
	})
}
