package homeassistant

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/autopaho"
)

// The keys are among those that Home Assistant's MQTT schemas accept for each component.
func TestConfigurationsHaveOnlyKnownKeys(t *testing.T) {
	common := []string{
		"name", "unique_id", "device", "availability_topic", "json_attributes_topic", "entity_category",
		"state_topic",
	}
	keys := map[string][]string{
		"binary_sensor": {"device_class"}, "sensor": {"state_class", "unit_of_measurement"},
		"switch": {"command_topic", "retain"},
	}
	for _, m := range (Device{Name: "hall", Classes: []string{"dog"}, HasNovelty: true}).listConfigMessages() {
		var config map[string]any
		component := strings.Split(m.topic, "/")[1]
		if err := json.Unmarshal(m.payload, &config); err != nil || config["state_topic"] == nil ||
			config["unique_id"] == nil {
			t.Errorf("%s has the payload %s, %v", m.topic, m.payload, err)
		}
		for key := range config {
			if !slices.Contains(common, key) && !slices.Contains(keys[component], key) {
				t.Errorf("%s has the key %s", m.topic, key)
			}
		}
	}
}

func TestBusyBrokerIsNoWrongPassword(t *testing.T) {
	for code, expected := range map[byte]string{0x89: "busy", 0x97: "busy", 0x86: "password", 0x84: "MQTT 5"} {
		cause, isPermanent := describeFailure(&autopaho.ConnackError{ReasonCode: code})
		if !strings.Contains(cause, expected) || isPermanent == (expected == "busy") {
			t.Errorf("reason %#x gives %q, %v", code, cause, isPermanent)
		}
	}
}

func TestEveryLabelHasUniqueValidTopic(t *testing.T) {
	device, seen := Device{Name: "back door/#"}, map[string]bool{}
	configTopic := regexp.MustCompile(`^homeassistant/binary_sensor/[\w-]+/[\w-]+/config$`)
	stateTopic := regexp.MustCompile(`^earshot/[\w-]+/[\w-]+/state$`)
	long := strings.Repeat("x", 70000)
	for _, label := range []string{"a/b", "a b", "a_b", "a+b", "#", "+", "", "犬", "猫", "<script>", "events", long} {
		m := device.discoveryMessage(label)
		var sensor map[string]any
		err := json.Unmarshal(m.payload, &sensor)
		state, _ := sensor["state_topic"].(string)
		isValid := configTopic.MatchString(m.topic) && stateTopic.MatchString(state) && len(m.topic) <= 200
		if err != nil || sensor["name"] != label || !isValid || seen[m.topic] {
			t.Errorf("label %.20q has topic %.200s and payload %.200s, %v", label, m.topic, m.payload, err)
		}
		seen[m.topic] = true
	}
}
