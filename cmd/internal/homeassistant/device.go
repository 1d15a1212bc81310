package homeassistant

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
)

// A Device is one listener, with a binary sensor for each class.
type Device struct {
	Name       string
	Classes    []string
	Version    string // earshot's
	IsPaused   bool   // at the start, unless the broker has retained a command
	HasNovelty bool   // so it has a numeric sensor too
}

type message struct {
	topic   string
	payload []byte
	retain  bool
}

var unsafeRunes = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// sanitizeID returns an identifier that is valid in a topic. If it differs from text, a checksum prevents collisions.
func sanitizeID(text string) string {
	const maxLength = 64
	id := unsafeRunes.ReplaceAllString(text, "_")
	if id == text && id != "" && len(id) <= maxLength {
		return id
	}
	return fmt.Sprintf("%.*s_%08x", maxLength, id, crc32.ChecksumIEEE([]byte(text)))
}

func (d Device) nodeID() string             { return "earshot_" + sanitizeID(d.Name) }
func (d Device) topic(suffix string) string { return "earshot/" + sanitizeID(d.Name) + "/" + suffix }

func (d Device) availabilityMessage(isAvailable bool) message {
	payload := "offline"
	if isAvailable {
		payload = "online"
	}
	return message{d.topic("availability"), []byte(payload), true}
}

func (d Device) stateMessage(class string, isActive bool) message {
	return d.newBinaryMessage(sanitizeID(class)+"/state", isActive)
}

// The ends of the topics that are not a class's.
const problemTopic, switchTopic, commandTopic = "problem", "listening", "listening/set"

func (d Device) newBinaryMessage(suffix string, isOn bool) message {
	payload := "OFF"
	if isOn {
		payload = "ON"
	}
	return message{d.topic(suffix), []byte(payload), true}
}

// listConfigMessages returns the configuration of each entity.
func (d Device) listConfigMessages() []message {
	messages := []message{
		d.newConfigMessage("sensor", "level", map[string]any{
			"name": "level", "state_class": "measurement", "unit_of_measurement": "dBFS",
			"state_topic": d.topic("level"),
		}),
		// Home Assistant retains its command, so that a pause outlasts a restart.
		d.newConfigMessage("switch", "listening", map[string]any{
			"name": "listening", "state_topic": d.topic(switchTopic), "command_topic": d.topic(commandTopic),
			"retain": true,
		}),
		d.newConfigMessage("binary_sensor", "earshot-problem", map[string]any{
			"name": "problem", "device_class": "problem", "entity_category": "diagnostic",
			"state_topic": d.topic(problemTopic),
		}),
	}
	if d.HasNovelty {
		messages = append(messages, d.newConfigMessage("sensor", "novelty", map[string]any{
			"name": "novelty", "state_class": "measurement", "state_topic": d.topic("novelty"),
		}))
	}
	for _, class := range d.Classes {
		messages = append(messages, d.discoveryMessage(class))
	}
	return messages
}

// listOwnFilters returns those of the retained topics that an earlier run with other classes may have left.
func (d Device) listOwnFilters() []string {
	return []string{"homeassistant/+/" + d.nodeID() + "/+/config", d.topic("+/state"), d.topic("+/attributes")}
}

func (d Device) usesTopic(topic string) bool {
	return slices.ContainsFunc(d.listConfigMessages(), func(m message) bool { return m.topic == topic }) ||
		slices.ContainsFunc(d.Classes, func(class string) bool {
			return strings.HasPrefix(topic,
				d.topic(sanitizeID(class)+"/"))
		})
}

func (d Device) attributesMessage(class string, details any) message {
	return message{d.topic(sanitizeID(class) + "/attributes"), encodeJSON(details), true}
}

func (d Device) discoveryMessage(class string) message {
	return d.newConfigMessage("binary_sensor", sanitizeID(class), map[string]any{
		"name":                  class,
		"device_class":          "sound",
		"state_topic":           d.stateMessage(class, false).topic,
		"json_attributes_topic": d.attributesMessage(class, nil).topic,
	})
}

// newConfigMessage completes an entity's configuration.
func (d Device) newConfigMessage(component, objectID string, config map[string]any) message {
	nodeID := d.nodeID()
	config["unique_id"], config["availability_topic"] = nodeID+"-"+objectID, d.availabilityMessage(false).topic
	config["device"] = map[string]any{
		"identifiers": []string{nodeID}, "name": d.Name, "model": "earshot",
		"sw_version": d.Version,
	}
	return message{"homeassistant/" + component + "/" + nodeID + "/" + objectID + "/config", encodeJSON(config), true}
}

func encodeJSON(value any) []byte {
	encoded, _ := json.Marshal(value) // cannot fail for strings and finite numbers
	return encoded
}
