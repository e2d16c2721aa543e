# shellcheck shell=bash disable=SC2034
title='Raspberry Pi 4, 400 and Compute Module 4'
arch=arm64
loader=u-boot
packages=(linux-image-arm64 raspi-firmware u-boot-rpi)
kernel_options='console=ttyAMA0,115200 console=ttyS1,115200 console=tty0'
# Patterns of the packages' files that go to the top of the boot partition.
boot_files=(
  'usr/lib/raspi-firmware/start4.elf' 'usr/lib/raspi-firmware/fixup4.dat' 'usr/lib/u-boot/rpi_4/u-boot.bin'
  'usr/lib/**/broadcom/bcm2711-*.dtb'
)
