class Units: pass
