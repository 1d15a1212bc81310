// Package homeassistant publishes a listener's events over MQTT, as binary sensors that Home Assistant discovers.
package homeassistant

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
)

const (
	queueCapacity         = 60_000      // messages: three for the start and three for the end of 10,000 events
	connectTimeout        = time.Second // after which Connect returns, so that a slow broker does not delay listening
	flushTimeout          = 3 * time.Second
	maxBacklogForReadings = 16 // messages

	// These are defined by MQTT 5.
	qosAtLeastOnce         = 1
	reasonSendWill         = 0x04
	reasonSessionTakenOver = 0x8e
	minFailureReason       = 0x80
)

// A Publisher sends messages to a broker in order, at least once, without blocking its caller.
type Publisher struct {
	device     Device
	brokerName string // without credentials
	log        func(string)

	connection *autopaho.ConnectionManager
	queue      chan message
	connected  chan struct{}      // signals a new connection
	retained   map[string]message // by topic
	isDropping atomic.Bool
	cancel     context.CancelFunc
	done       chan struct{}

	pause    func(isPaused bool)
	isPaused atomic.Bool
	classes  atomic.Pointer[[]string] // the current ones
	reading  reading
}

// A reading accumulates levels.
type reading struct {
	powerSum float64
	count    int
	start    time.Time
}

// Connect returns an error if the broker refuses the user, or is not trusted. An unreachable or busy broker
// is retried in the background. The functions may be called from any goroutine; pause gets the device's switch.
func Connect(
	ctx context.Context, broker *url.URL, tlsConfig *tls.Config, device Device, log func(message string),
	pause func(isPaused bool),
) (*Publisher, error) {
	defaultPort, err := GetDefaultPort(broker.Scheme)
	if err != nil {
		return nil, err
	}
	host := net.JoinHostPort(broker.Hostname(), cmp.Or(broker.Port(), defaultPort))
	p := &Publisher{
		device: device, brokerName: broker.Scheme + "://" + host, retained: map[string]message{},
		queue: make(chan message, queueCapacity), connected: make(chan struct{}, 1), done: make(chan struct{}),
	}
	p.log = func(message string) { log(p.brokerName + ": " + message) }
	p.recordIfRetained(device.availabilityMessage(false))
	p.pause = pause
	p.isPaused.Store(device.IsPaused)
	p.classes.Store(&device.Classes)
	for _, m := range append(device.listConfigMessages(), device.newBinaryMessage(problemTopic, false)) {
		p.recordIfRetained(m)
	}
	for _, class := range device.Classes {
		p.recordIfRetained(device.stateMessage(class, false))
	}

	firstAttempt := make(chan error, 1)
	config := p.newClientConfig(firstAttempt)
	config.ServerUrls = []*url.URL{{Scheme: broker.Scheme, Host: host, Path: broker.Path}}
	config.TlsCfg = tlsConfig
	password, _ := broker.User.Password()
	config.ConnectUsername, config.ConnectPassword = broker.User.Username(), []byte(password)
	sendCtx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // Close flushes the queue after ctx ends
	p.cancel = cancel
	if p.connection, err = autopaho.NewConnection(sendCtx, config); err != nil {
		cancel()
		return nil, err
	}
	select {
	case err = <-firstAttempt:
	case <-ctx.Done():
	case <-time.After(connectTimeout):
	}
	if cause, isPermanent := describeFailure(err); isPermanent {
		cancel()
		return nil, fmt.Errorf("%s: %s", p.brokerName, cause)
	}
	select {
	case <-p.connected: // so that a stored pause applies from the first audio
		p.restoreState(sendCtx)
	default:
	}
	go p.sendQueued(sendCtx)
	return p, nil
}

// GetDefaultPort returns that of a broker's scheme.
func GetDefaultPort(scheme string) (string, error) {
	if port, ok := map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}[scheme]; ok {
		return port, nil
	}
	return "", errors.New("the broker's URL must begin with mqtt://, mqtts://, ws:// or wss://")
}

// describeFailure returns the cause of a failed connection, and whether only the user can remove it.
func describeFailure(err error) (cause string, isPermanent bool) {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("the broker is not trusted: %v; give its certificate with --ca-file", untrusted.Err), true
	}
	refusal, isRefused := errors.AsType[*autopaho.ConnackError](err)
	if !isRefused {
		return fmt.Sprint(cmp.Or(errors.Unwrap(err), err)), false
	}
	switch code := refusal.ReasonCode; code { // MQTT 5, section 3.2.2.2
	case 0x88, 0x89, 0x97, 0x9f:
		return fmt.Sprintf("the broker is busy (reason %#x)", code), false
	case 0x86, 0x87, 0x8c:
		return fmt.Sprintf("the broker refused the connection (reason %#x); check the user name and password", code),
			true
	default:
		return fmt.Sprintf("the broker refused the connection (reason %#x); check that it supports MQTT 5", code), true
	}
}

func (p *Publisher) newClientConfig(firstAttempt chan<- error) autopaho.ClientConfig {
	const keepAliveSeconds = 20
	const minBackoff, initialBackoff, maxBackoff = 100 * time.Millisecond, 300 * time.Millisecond, 10 * time.Second
	will := p.device.availabilityMessage(false)
	const stableDuration, maxEvictionBackoff = 2 * time.Minute, time.Minute
	var (
		isDown          bool // a failure has been reported, and no connection has followed
		lastCause       string
		connectedAt     time.Time
		evictionBackoff time.Duration // grows with each connection that does not last
	)
	failureBackoff := autopaho.NewExponentialBackoff(minBackoff, maxBackoff, initialBackoff, 2)
	config := autopaho.ClientConfig{
		ClientID: p.device.nodeID(), KeepAlive: keepAliveSeconds, CleanStartOnInitialConnection: true,
		WillMessage: &paho.WillMessage{Topic: will.topic, Payload: will.payload, QoS: qosAtLeastOnce, Retain: true},

		ReconnectBackoff: func(attempt int) time.Duration {
			if attempt == 0 {
				return evictionBackoff
			}
			return failureBackoff(attempt)
		},
		DisconnectPacketBuilder: func() *paho.Disconnect { return &paho.Disconnect{ReasonCode: reasonSendWill} },
		OnConnectionUp: func(*autopaho.ConnectionManager, *paho.Connack) {
			if isDown {
				p.log("connected")
			}
			isDown, lastCause, connectedAt = false, "", time.Now()
			trySend(p.connected, struct{}{})
			trySend(firstAttempt, nil)
		},
		OnConnectionDown: func() bool {
			p.log("the connection is lost; events are queued until it is restored")
			if time.Since(connectedAt) > stableDuration {
				evictionBackoff = 0
			} else if evictionBackoff > 0 {
				p.log(fmt.Sprintf("connections do not last; another listener may have the name %q", p.device.Name))
			}
			isDown, evictionBackoff = true, min(max(4*evictionBackoff, initialBackoff), maxEvictionBackoff)
			return true // reconnect
		},
		OnConnectError: func(err error) {
			cause, isPermanent := describeFailure(err)
			isReturned := trySend(firstAttempt, err) && !isDown && isPermanent
			if !isReturned && cause != lastCause {
				p.log(cause + "; events are queued until it is reachable")
			}
			isDown, lastCause = true, cause
		},

		OnServerDisconnect: func(d *paho.Disconnect) {
			if d.ReasonCode == reasonSessionTakenOver {
				p.log(fmt.Sprintf("another listener has the name %q; give each its own --name", p.device.Name))
			}
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			p.receive(r.Packet)
			return true, nil
		}},
	}
	return config
}

// receive obeys the switch, and withdraws what the device no longer has.
func (p *Publisher) receive(packet *paho.Publish) {
	device, payload := p.device, string(packet.Payload)
	device.Classes = *p.classes.Load()
	switch {
	case packet.Topic != device.topic(commandTopic):
		if packet.Retain && payload != "" && !device.usesTopic(packet.Topic) {
			p.enqueue(message{topic: packet.Topic, retain: true})
		}
	case payload == "ON" || payload == "OFF":
		p.isPaused.Store(payload == "OFF")
		p.pause(payload == "OFF")
		p.enqueue(device.newBinaryMessage(switchTopic, payload == "ON"))
	}
}

// trySend is a non-blocking send. It reports whether value was sent.
func trySend[T any](channel chan<- T, value T) bool {
	select {
	case channel <- value:
		return true
	default:
		return false
	}
}

// PublishAvailability publishes whether audio is being received.
func (p *Publisher) PublishAvailability(isAvailable bool) {
	p.enqueue(p.device.availabilityMessage(isAvailable))
}

// PublishEvent publishes the start (isActive) or the end of an event, with details encoded as JSON.
func (p *Publisher) PublishEvent(class string, isActive bool, details any) {
	p.enqueue(p.device.attributesMessage(class, details))
	p.enqueue(p.device.stateMessage(class, isActive))
	p.enqueue(message{topic: p.device.topic("events"), payload: encodeJSON(details)})
}

// PublishProblem publishes whether the source gives only zeros.
func (p *Publisher) PublishProblem(hasProblem bool) {
	p.enqueue(p.device.newBinaryMessage(problemTopic, hasProblem))
}

// PublishNovelty publishes a model's score.
func (p *Publisher) PublishNovelty(novelty float64) {
	p.publishReading("novelty", fmt.Sprintf("%.2f", novelty))
}

// PublishLevel publishes the mean of the levels every 10 s, since Home Assistant stores each. It is not safe
// for concurrent use.
func (p *Publisher) PublishLevel(dBFS float64) {
	const interval = 10 * time.Second
	p.reading.powerSum += math.Pow(10, dBFS/10)
	p.reading.count++
	if time.Since(p.reading.start) >= interval {
		p.publishReading("level", fmt.Sprintf("%.0f", 10*math.Log10(p.reading.powerSum/float64(p.reading.count))))
		p.reading = reading{start: time.Now()}
	}
}

// publishReading drops it if messages are waiting: an old one is worthless, and must not displace an event.
func (p *Publisher) publishReading(suffix, value string) {
	if len(p.queue) < maxBacklogForReadings {
		p.enqueue(message{topic: p.device.topic(suffix), payload: []byte(value)})
	}
}

// SetClasses adds and withdraws sensors.
func (p *Publisher) SetClasses(classes []string) {
	previous := *p.classes.Swap(&classes)
	for _, class := range classes {
		if !slices.Contains(previous, class) {
			p.enqueue(p.device.discoveryMessage(class))
			p.enqueue(p.device.stateMessage(class, false))
		}
	}
	for _, class := range previous {
		if !slices.Contains(classes, class) {
			p.enqueue(message{topic: p.device.discoveryMessage(class).topic, retain: true})
		}
	}
}

func (p *Publisher) enqueue(m message) {
	for !trySend(p.queue, m) {
		if !p.isDropping.Swap(true) {
			p.log("the queue is full, so the oldest events are dropped")
		}
		select {
		case <-p.queue:
		default:
		}
	}
}

func (p *Publisher) recordIfRetained(m message) {
	if m.retain && len(m.payload) == 0 {
		delete(p.retained, m.topic)
	} else if m.retain {
		p.retained[m.topic] = m
	}
}

// sendQueued publishes messages until it takes one without a topic, or ctx ends.
func (p *Publisher) sendQueued(ctx context.Context) {
	defer close(p.done)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-p.connected:
			p.restoreState(ctx)
		case m := <-p.queue:
			if m.topic == "" {
				return
			}
			p.publishWithRetry(ctx, m)
		}
	}
}

// restoreState learns what a broker has retained, and tells it what it may have lost in a restart.
func (p *Publisher) restoreState(ctx context.Context) {
	const retainedDelay = 200 * time.Millisecond // MQTT does not mark the last retained message
	var subscription paho.Subscribe
	for _, filter := range append(p.device.listOwnFilters(), p.device.topic(commandTopic)) {
		subscription.Subscriptions = append(subscription.Subscriptions,
			paho.SubscribeOptions{Topic: filter, NoLocal: true})
	}
	if ack, err := p.connection.Subscribe(ctx, &subscription); ack != nil && err != nil {
		p.log("the broker refused a subscription, so the switch may not work; check the user's permissions")
	}
	time.Sleep(retainedDelay)
	p.recordIfRetained(p.device.newBinaryMessage(switchTopic, !p.isPaused.Load()))
	if p.isPaused.Load() {
		p.tryPublish(ctx, p.device.newBinaryMessage(commandTopic, false))
	}
	for _, topic := range slices.Sorted(maps.Keys(p.retained)) {
		if !p.tryPublish(ctx, p.retained[topic]) {
			return // the next connection republishes them all
		}
	}
}

func (p *Publisher) publishWithRetry(ctx context.Context, m message) {
	const retryDelay = 100 * time.Millisecond // for the client to detect a lost connection
	for p.connection.AwaitConnection(ctx) == nil {
		select {
		case <-p.connected:
			p.restoreState(ctx)
		default:
		}
		if p.tryPublish(ctx, m) {
			p.recordIfRetained(m)
			p.isDropping.Store(false)
			return
		}
		time.Sleep(retryDelay)
	}
}

// tryPublish reports whether the broker responded, even with a refusal.
func (p *Publisher) tryPublish(ctx context.Context, m message) bool {
	packet := &paho.Publish{Topic: m.topic, Payload: m.payload, QoS: qosAtLeastOnce, Retain: m.retain}
	ack, err := p.connection.Publish(ctx, packet)
	if ack != nil && ack.ReasonCode >= minFailureReason {
		p.log(fmt.Sprintf("the broker refused %s (reason %#x); check the user's permissions", m.topic, ack.ReasonCode))
		return true
	}
	return err == nil
}

// Close flushes the queue, waiting at most a few seconds, and leaves the device offline.
func (p *Publisher) Close() (err error) {
	p.enqueue(message{})
	select {
	case <-p.done:
	case <-time.After(flushTimeout):
		err = fmt.Errorf("%s: the last %d messages were not delivered", p.brokerName, len(p.queue))
	}
	p.cancel()
	<-p.connection.Done()
	return err
}
