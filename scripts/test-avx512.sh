#!/usr/bin/env bash
# Runs the short tests of each PACKAGE in Linux on an emulated Skylake-X, which has AVX-512.
#
#   [RUN=REGEXP] [TIMEOUT=SECONDS] scripts/test-avx512.sh PACKAGE...
#
# It needs the Debian packages bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common,
# genisoimage and cpio, and apt's package lists: it downloads a kernel and busybox-static.
set -euo pipefail

fail() {
	echo "test-avx512: $*" >&2
	exit 1
}
(($#)) || fail "usage: $0 PACKAGE..."
: "${TIMEOUT:=600}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{iso,root/{bin,dev,proc,tests,tmp}}
CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go test -c -o "$work/root/tests/" "$@"
cd "$work"
compgen -G 'root/tests/*' >/dev/null || fail "no test files in $*"

kernel_package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$kernel_package" busybox-static
for archive in *.deb; do dpkg-deb -x "$archive" packages; done
find packages -type f -path '*/bin/busybox' -exec cp {} root/bin \;
printf %s "${RUN:-}" >root/run_pattern
install /dev/stdin root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin EARSHOT_EXPECT_AVX512=1
mount -t proc proc /proc && mount -t devtmpfs dev /dev
stty -onlcr
status=0
grep -qw avx512f /proc/cpuinfo || { echo 'no avx512f in /proc/cpuinfo' && status=1; }
for binary in /tests/*; do
	echo "== $binary"
	"$binary" -test.short -test.v -test.run "$(cat /run_pattern)" || status=1
done
echo "guest exit status: $status"
stty onlcr # waits until the serial port's output is transmitted
poweroff -f
INIT
(cd root && find . | cpio -o -H newc --quiet) >iso/initrd
cp packages/boot/vmlinuz-* iso/linux
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# Bochs 2.7 reports an incorrect compacted XSAVE size, for which Linux would disable AVX.
echo 'default linux initrd=initrd console=ttyS0,115200 quiet loglevel=1 mitigations=off cryptomgr.notests clearcpuid=xsaves,xsavec' >iso/isolinux.cfg
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso

touch serial.log
printf '%s\n' 'cpu: model=corei7_skylake_x, ips=100000000, reset_on_triple_fault=0' 'megs: 1024' \
	'romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot' 'display_library: term' \
	'ata0-master: type=cdrom, path=boot.iso, status=inserted' 'boot: cdrom' 'panic: action=fatal' \
	'com1: enabled=1, mode=file, dev=serial.log' 'sound: driver=dummy' 'speaker: enabled=0' >bochsrc
# Debian's build starts in the debugger, where "c" continues.
TERM=vt100 timeout --foreground -s KILL "$TIMEOUT" bochs -f bochsrc <<<c >bochs.log 2>&1 &
tail -n +1 -f --pid=$! serial.log
grep -q 'guest exit status' serial.log ||
	fail "the guest crashed or exceeded TIMEOUT=$TIMEOUT seconds; Bochs's log ends:"$'\n'"$(tail bochs.log)"
grep -qx 'guest exit status: 0' serial.log
