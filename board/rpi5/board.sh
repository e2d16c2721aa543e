# shellcheck shell=bash disable=SC2034
title='Raspberry Pi 5 (experimental)'
arch=arm64
loader=u-boot
# The stable kernel has no driver for its SD card, Ethernet or USB.
suites=(trixie-backports)
packages=(linux-image-arm64/trixie-backports u-boot-rpi)
kernel_options='console=ttyAMA0,115200 console=ttyAMA10,115200 console=tty0'
boot_files=('usr/lib/u-boot/rpi_arm64/u-boot.bin' 'usr/lib/**/broadcom/bcm2712*-rpi-5-b.dtb')
