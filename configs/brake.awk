# A car that brakes toward a wall. Any program that prints such a table will do.
BEGIN {
    distance = ARGV[1]; speed = ARGV[2]; braking = ARGV[3]; period = ARGV[4]; steps = ARGV[5]
    print "distance,speed"
    for (step = 0; step <= steps; step++) {
        t = step * period < speed / braking ? step * period : speed / braking
        printf "%.12g,%.12g\n", distance - speed * t + braking * t * t / 2, speed - braking * t
    }
}
