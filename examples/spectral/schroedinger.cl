// The two halves of a split step of i dψ/dt = -∇²ψ/2 + |ψ|²ψ, on a periodic square of n by n cells and side 2π.

float2 turned(float2 z, float angle) {
	const float c = cos(angle), s = sin(angle);
	return (float2)(z.x * c - z.y * s, z.x * s + z.y * c);
}

// interact solves the nonlinear term, cell by cell.
kernel void interact(global float2 *psi, float dt) {
	const size_t i = get_global_id(0);
	psi[i] = turned(psi[i], -dt * dot(psi[i], psi[i]));
}

// disperse solves the Laplacian, wave by wave. It also divides by the factor that the two transforms bring.
kernel void disperse(global float2 *waves, int n, float dt) {
	const int x = get_global_id(0), y = get_global_id(1);
	const float kx = x < n / 2 ? x : x - n, ky = y < n / 2 ? y : y - n;
	waves[y * n + x] = turned(waves[y * n + x], -dt * (kx * kx + ky * ky) / 2) / (float)(n * n);
}
