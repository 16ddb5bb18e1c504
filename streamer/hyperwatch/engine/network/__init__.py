"""Named findings on network traffic, such as scans, beacons and tunnels."""
