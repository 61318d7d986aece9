package controlplane

import (
	"context"
	"fmt"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tenterhook/tenterhook/harness/local/internal/socket"
)

const etcdSocket = "etcd.sock"

// startEtcd runs etcd in this process, with no TCP port and no fsync.
func (c *ControlPlane) startEtcd(ctx context.Context) error {
	log, err := os.Create(c.logPath("etcd"))
	if err != nil {
		return err
	}
	c.onStop(func() { log.Close() })

	config := embed.NewConfig()
	config.Dir = c.path("etcd")
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(
		zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), log, zap.WarnLevel),
		zap.ErrorOutput(log)))
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	// A lone member still waits out an election.
	config.TickMs, config.ElectionMs = 10, 50

	etcd, err := socket.Bind(c.path(etcdSocket), func(path string) (*embed.Etcd, error) {
		config.ListenClientUrls = []url.URL{{Scheme: "unix", Path: path}}
		return embed.StartEtcd(config)
	})
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	c.onStop(etcd.Close)
	select {
	case <-etcd.Server.ReadyNotify():
		return nil
	case <-etcd.Server.StopNotify():
		return fmt.Errorf("etcd stopped: %s", c.exitReason("etcd"))
	case <-ctx.Done():
		return fmt.Errorf("wait for etcd: %w", context.Cause(ctx))
	}
}
